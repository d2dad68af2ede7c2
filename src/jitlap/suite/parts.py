"""Divides a suite among the jobs of a CI matrix, in the same way on every machine."""

import re
from collections.abc import Mapping

from jitlap.errors import InputError
from jitlap.record.case import Case
from jitlap.record.job import Part

_MOST = 1000


def part(text: str | None, cases: Mapping[str, Case]) -> Part | None:
    """The cases of one model stay together. The largest is dealt first, each to the part with the fewest cases."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST:
        raise InputError(
            f"--part is {text!r}, but it takes one such as 2/5. Parts count from 1, and there may be {_MOST}"
        )
    models: dict[str, list[str]] = {}
    for name, case in cases.items():
        models.setdefault(case.model, []).append(name)
    shares: list[list[str]] = [[] for _ in range(int(match[2]))]
    for names in sorted(map(sorted, models.values()), key=lambda names: (-len(names), names)):
        min(shares, key=len).extend(names)
    return Part(number=int(match[1]), shares=shares)
