"""The one comment of a suite. It has a part for each kind of job, the gravest first."""

import hashlib
import re
from collections.abc import Sequence

from jitlap.report.markdown import COMMENT_BYTES, markdown
from jitlap.report.outline import LEVELS, Outline

_PARTS = 3  # each has an equal share of the room
_PART = re.compile(r"^<!-- jitlap part ([a-z]+) ([0-9a-f]+) (\d) -->$", re.MULTILINE)
_MARKS_BYTES = 200


def mark(suite: str) -> str:
    """What its body starts with. Comments that are already posted are found by this, so it must never change."""
    return f"<!-- jitlap {hashlib.sha256(suite.encode(errors='replace')).hexdigest()[:16]} -->"


def body(suite: str, commit: str, outlines: Sequence[Outline], link: str | None, earlier: str) -> str:
    """The parts that other jobs posted for this commit stay."""
    _, *pieces = _PART.split(earlier.replace("\r\n", "\n"))
    room = COMMENT_BYTES // _PARTS
    parts = {
        kind: (int(rank), text.strip())
        for kind, at, rank, text in zip(*[iter(pieces)] * 4, strict=True)
        if at == commit and len(text.encode()) <= room
    }
    for outline in outlines:
        parts[outline.record.kind] = LEVELS.index(outline.level), markdown(outline, room - _MARKS_BYTES, link).strip()
    ordered = sorted(parts.items(), key=lambda item: (item[1][0], item[0]))
    texts = [f"<!-- jitlap part {kind} {commit} {rank} -->\n{text}\n" for kind, (rank, text) in ordered]
    return "\n".join([mark(suite), *texts])
