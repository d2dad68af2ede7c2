"""Settings that remember where they were written, and the mistakes found in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.errors import InputError
from jitlap.record.case import KnownFailure, Value, spell
from jitlap.record.secrets import conceal
from jitlap.suite.settings import lookup

_LONGEST_SHOWN = 120


class PlaceInFile(str):
    """A place such as `suite.yaml:12` that knows its line, by which mistakes are sorted."""

    line = 0


@dataclass(frozen=True)
class WrittenValue:
    value: Value
    place: str  # such as `suite.yaml:12` or `--set`
    folder: Path  # where a relative path in the value starts
    valid: bool = True  # a mistake stays in its matrix, so that it causes no second message


Axes = dict[str, list[WrittenValue]]


@dataclass
class UnresolvedCase:
    """A case before its defaults are filled in."""

    entries: dict[str, WrittenValue]
    place: str
    known_failure: KnownFailure | None = None


@dataclass(frozen=True)
class Match:
    """Picks the cases that have one of the given values for every key."""

    axes: Axes
    place: str

    def holds(self, settings: dict[str, Value]) -> bool:
        return all(
            key in settings and any(spell(entry.value) == spell(settings[key]) for entry in entries)
            for key, entries in self.axes.items()
        )

    @property
    def valid(self) -> bool:
        return all(entry.valid for entries in self.axes.values() for entry in entries)

    def __str__(self) -> str:
        return " ".join(
            f"{key}={','.join(conceal(key, spell(entry.value)) for entry in entries)}"
            for key, entries in self.axes.items()
        )


@dataclass
class Problems:
    """Collects mistakes, so that all of them are reported at once."""

    lines: dict[str, int] = field(default_factory=dict)  # for each message, the line of the suite file, or 0

    def add(self, place: str, message: str) -> None:
        self.lines[f"{place}: {message}"] = place.line if isinstance(place, PlaceInFile) else 0

    def add_value(self, key: str, entry: WrittenValue, complaint: object) -> None:
        shown = repr(conceal(key, entry.value)) if isinstance(entry.value, str) else spell(entry.value)
        shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}..."
        self.add(entry.place, f"{key} is {shown}, {complaint}")

    def is_setting(self, key: str, place: str, also: Sequence[str] = ()) -> bool:
        try:
            lookup(key, also)
        except ValueError as error:
            self.add(place, str(error))
            return False
        return True

    def checked(self, key: str, entry: WrittenValue) -> WrittenValue:
        """The entry with its value in stored form, or marked as a mistake."""
        try:
            if not isinstance(entry.value, Value):
                raise ValueError("but a setting is text, a number, true or false")
            if "\0" in spell(entry.value):
                raise ValueError("which holds a NUL character. Remove it")
            if re.search("[\ud800-\udfff]", spell(entry.value)):  # how Python keeps bytes that it cannot decode
                raise ValueError("which is not text in this locale. Write it in UTF-8, and set LC_ALL=C.UTF-8")
            return WrittenValue(lookup(key).check(entry.value), entry.place, entry.folder)
        except ValueError as error:
            self.add_value(key, entry, error)
            return WrittenValue(entry.value, entry.place, entry.folder, valid=False)

    def axis(self, key: str, entries: list[WrittenValue]) -> list[WrittenValue]:
        """The entries, as one if the setting takes a list."""
        if len(entries) < 2 or not lookup(key).is_list:
            return entries
        lines = "\n".join(spell(entry.value) for entry in entries)
        return [replace(entries[0], value=lines, valid=all(entry.valid for entry in entries))]

    def raise_any(self) -> None:
        if self.lines:
            raise InputError(*sorted(self.lines, key=self.lines.__getitem__))
