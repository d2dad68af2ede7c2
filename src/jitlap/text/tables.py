"""Tables as spreadsheets and scripts save them: any separator, a title above the header, decimal commas."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from jitlap.errors import InputError

Mark = Literal["point", "comma"]

MOST_TITLE_LINES = 200
MOST_COLUMNS = 2000

_SEPARATORS = ",;\t|"
_MISSING = {"", "n/a", "na", "#n/a", "none", "null", "-", "–", "\u2014"}
_FORMULA = re.compile(r"'*(?:\s*[-+=@]|[\t\r\n])")
_SPACES = re.compile(r"(?<=\d)[ \xa0\u202f\u2009'\u2019](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_WRITTEN = {
    "point": re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)\.?|(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d*)\.\d+){_EXPONENT}"
    ),
    "comma": re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+),?|(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d*),\d+){_EXPONENT}"
    ),
}
_EVIDENCE_LINES = 500
_FENCE = "```"


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


@dataclass(frozen=True)
class TableHeader:
    line: int  # from 0
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [column_name(cell) for cell in self.cells]


def headers(text: str) -> Iterator[TableHeader]:
    """Each way to read one of the first lines as a header."""
    for index, line in enumerate(text.split("\n", MOST_TITLE_LINES)[:MOST_TITLE_LINES]):
        for separator in _SEPARATORS:
            if len(line) < csv.field_size_limit() and 0 < line.count(separator) < MOST_COLUMNS:
                yield TableHeader(
                    index, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                )


class Table:
    """Iterating gives each row that is not blank, by the header's names in lower case. Short rows lack the rest."""

    def __init__(
        self,
        file: str,
        header: TableHeader,
        blocks: Iterable[str],
        mark: Mark | None,
        is_header: Callable[[list[str]], bool],
    ) -> None:
        self._file, self.header, self._is_header = file, header, is_header
        lines = (line + "\n" for block in blocks for line in block[:-1].split("\n"))
        self.title = "".join(itertools.islice(lines, header.line))
        first = list(itertools.islice(lines, 1, 1 + _EVIDENCE_LINES))
        self._reader = csv.reader(
            itertools.chain(first, lines), delimiter=header.separator, skipinitialspace=True, strict=True
        )
        self._marks = {mark} if mark else _marks_in(first, header.separator)
        self._is_mark_given = mark is not None
        self._passed, self._first_passed = 0, ""

    @property
    def place(self) -> str:
        """Of the last row given."""
        return f"{self._file}:{self.header.line + 1 + self._reader.line_num}"

    def __iter__(self) -> Iterator[dict[str, str]]:
        names = self._names(self.header.names)
        try:
            for row in self._reader:
                if not any(cells := [cell.strip() for cell in row]) or cells == [_FENCE]:
                    continue
                if cells[0].lower() in names and self._is_header(again := [column_name(cell) for cell in cells]):
                    names = self._names(again)  # where files were joined
                elif len(cells) == 1 and len(names) > 2:
                    self.pass_over(cells[0])
                elif any(cells[len(names) :]):
                    raise InputError(
                        f"{self.place}: has {len(cells)} cells, and the header has {len(names)}. "
                        f"Put a cell that holds {self.header.separator!r} in double quotes, or complete the header"
                    )
                else:
                    yield dict(zip(names, cells, strict=False))
        except csv.Error as error:
            raise InputError(f"{self.place}: {error}. Look for a quote that is not closed") from None

    def pass_over(self, text: str) -> None:
        """For the last row given, if it is only what a program printed between the others."""
        self._passed, self._first_passed = self._passed + 1, self._first_passed or f"{self.place}: {text[:60]!r}"

    @property
    def notes(self) -> list[str]:
        if not self._passed:
            return []
        return [f"lines that are no rows of the table: {self._passed:,}, such as {self._first_passed}"]

    def number(self, row: dict[str, str], column: str) -> float | None:
        """None for an empty cell, or one such as N/A."""
        text = row.get(column, "")
        if "," not in text and (self._marks == {"point"} or "." not in text) and "_" not in text:
            try:
                return float(text)
            except ValueError:
                pass
        if text.lower() in _MISSING:
            return None
        digits = _SPACES.sub("", text.removeprefix("'")).replace("\u2212", "-")
        marks = {mark for mark, form in _WRITTEN.items() if form.fullmatch(digits)}
        if self._is_mark_given or (len(marks) > 1 and self._marks):
            marks &= self._marks
        elif _EITHER.fullmatch(digits) and (self.header.separator == ";") == ("," in digits):
            marks = {"comma" if "," in digits else "point"}
        if not marks:
            raise InputError(f"{self.place}: {column} is {text[:60]!r}, which is not a number. Correct it, or empty it")
        if len(marks) > 1 and _EITHER.fullmatch(digits):
            raise InputError(
                f"{self.place}: {column} is {text!r}, whose mark may part the thousands or the decimals. "
                "Give --decimal point or --decimal comma"
            )
        return float(digits.replace(",", "") if "point" in marks else digits.replace(".", "").replace(",", "."))

    def _names(self, names: list[str]) -> list[str]:
        if twice := [name for index, name in enumerate(names) if name and name in names[:index]]:
            raise InputError(f"{self.place}: the header has {twice[0]!r} twice. Rename or remove one")
        return names


def _marks_in(lines: Sequence[str], separator: str) -> set[str]:
    """The decimal marks of the numbers that can be read in only one way."""
    seen = set()
    for line in lines:
        for quoted, bare in re.findall(rf'"([^"]*)"|([^{re.escape(separator)}"\n]+)', line):
            if len(marks := [mark for mark, form in _WRITTEN.items() if form.fullmatch((quoted or bare).strip())]) == 1:
                seen.add(marks[0])
    return seen
