"""Ranges of whole numbers, as the params of a sweep are written."""

import re

_RANGE = re.compile(r"(\d{1,9})(?:\s*\.\.\s*(\d{1,9})(?:\s*:\s*(\d{1,9}))?)?", re.ASCII)


def parse_range(text: object) -> range:
    """Both ends are included. The ValueError goes on from "KEY is VALUE, "."""
    if match := _RANGE.fullmatch(str(text).strip()):
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if 1 <= first <= last and step:
            return range(first, last + 1, step)
    raise ValueError("but it takes a size from 1 up, a range such as 12..30, or one with a step, such as 16..256:16")
