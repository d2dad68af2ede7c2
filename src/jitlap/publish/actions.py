"""Speaks to the runner of GitHub Actions: annotations, and the step's summary."""

import os
from collections.abc import Callable, Iterator

from jitlap.report import words
from jitlap.report.outline import Outline
from jitlap.text.printable import printable

_MOST_OF_A_LEVEL = 10  # the runner drops the rest of a step's
_SUMMARY_BYTES = 1 << 20  # the runner drops all of a longer one
_SMALLEST_SUMMARY = 20_000
_LONGEST_MESSAGE = 1000
_LEVELS = {"finding": "error", "undone": "error", "advice": "warning", "doubt": "warning"}


def annotations(outline: Outline) -> Iterator[str]:
    by_level: dict[str, list[tuple[str, str]]] = {}
    for finding in outline.gravest_first:
        if level := "notice" if (finding.word, finding.level) == ("faster", "advice") else _LEVELS.get(finding.level):
            by_level.setdefault(level, []).append(
                (f"{finding.word}: {finding.case}", f"{finding.case}: {finding.said}")
            )
    for level, messages in by_level.items():
        if len(messages) > _MOST_OF_A_LEVEL:
            rest = words.count(len(messages) - _MOST_OF_A_LEVEL + 1, "more case")
            messages[_MOST_OF_A_LEVEL - 1 :] = [(f"jitlap: {rest}", f"{outline.headline}. The summary lists them")]
        yield from (annotation(level, title, message) for title, message in messages)


def annotation(level: str, title: str, message: str) -> str:
    title, message = (printable(text[:_LONGEST_MESSAGE]).replace("%", "%25") for text in (title[:200], message))
    return f"::{level} title={title.replace(':', '%3A').replace(',', '%2C')}::{message}"


def add_to_summary(write: Callable[[int], str]) -> str | None:
    """`write` is told the bytes that it may take. Returns what went wrong, if anything did."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return None
    try:
        with open(path, "ab") as file:
            if (room := _SUMMARY_BYTES - file.tell()) < _SMALLEST_SUMMARY:
                return "this step's summary is full. Run fewer jitlap commands in one step"
            file.write(
                f"\n{write(max(room // 2, _SMALLEST_SUMMARY - 2))}\n".encode()
            )  # half is left for later commands
    except OSError as error:
        return f"the step's summary {path} cannot be written: {error.strerror}"
    return None
