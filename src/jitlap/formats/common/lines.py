"""For the readers of logs."""

import re
from array import array

import pydantic_core

NUMBER = r"([0-9]++\.[0-9]++(?![e\d])|-?\d++(?:\.\d++)?+(?:e[-+]?\d++)?+|nan|inf)"  # the usual form first, for speed


def columns(pattern: re.Pattern[str], text: str) -> list[list[str]]:
    """What each group matched, with None where it took no part. Quicker than `findall`, which makes a tuple a line."""
    parts = pattern.split(text)
    return [parts[group :: pattern.groups + 1] for group in range(1, pattern.groups + 1)]


def numbers(column: list[str]) -> "array[float]":
    """Of those that are there. The JSON parser takes a third of the time of `float`."""
    try:
        return array("d", pydantic_core.from_json(f"[{','.join(filter(None, column))}]"))
    except (ValueError, OverflowError):
        return array("d", map(float, filter(None, column)))


class Unread:
    """Counts the lines that look like a result and do not match its pattern, such as one that was cut off."""

    def __init__(self) -> None:
        self._count, self._first = 0, ""

    def check(self, text: str, mark: str, pattern: re.Pattern[str], matches: int) -> None:
        """`mark` is a text that each such line has once."""
        if (missed := text.count(mark) - matches) > 0:
            self._count += missed
            lines = (line for line in text.split("\n") if mark in line and not pattern.search(f"\n{line}"))
            self._first = self._first or next(lines, mark)

    def notes(self) -> list[str]:
        return [unread_note(self._count, self._first)] if self._count else []


def unread_note(count: int, first: str) -> str:
    lines = "line looks like a result and was" if count == 1 else "lines look like results and were"
    return f"{count:,} {lines} not read, such as {first.strip()[:120]!r}"
