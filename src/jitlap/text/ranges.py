"""Ranges of whole numbers, as the params of a sweep are written."""

import re

MOST_VARIED = 256

_RANGE = re.compile(r"(\d{1,9})(?:\s*\.\.\s*(\d{1,9})(?:\s*:\s*(\d{1,9}))?)?", re.ASCII)


def parse_range(text: object) -> range:
    """Both ends are included. The ValueError goes on from "KEY is VALUE, "."""
    if match := _RANGE.fullmatch(str(text).strip()):
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if 1 <= first <= last and step:
            return range(first, last + 1, step)
    raise ValueError("but it takes a size from 1 up, a range such as 12..30, or one with a step, such as 16..256:16")


def parse_sizes(text: str) -> list[int]:
    """Sizes and ranges with + between them, each size once and in rising order. Raises as `parse_range` does."""
    try:
        ranges = [parse_range(part) for part in text.split("+")]
    except ValueError:
        ranges = []
    if sum(map(len, ranges)) > MOST_VARIED:
        raise ValueError(f"but it takes at most {MOST_VARIED} sizes. Add a step, as in 16..256:16")
    if len(sizes := sorted({size for own in ranges for size in own})) < 2:
        raise ValueError("but it takes several sizes from 1 up, with + between them. Write 1+7+64, or 16..256:16")
    return sizes
