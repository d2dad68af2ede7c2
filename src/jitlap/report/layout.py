"""Lays out plain aligned columns, which survive being pasted into a chat or an issue."""

from collections.abc import Collection, Sequence

from rich.console import Console
from rich.text import Text

from jitlap.text.printable import inert, printable

Cell = str | Text

_NARROWEST_WRAP = 30


class Remarks:
    """Numbers the notices of a table, each once however many rows have it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, notices: Sequence[str]) -> str:
        return "".join(
            f"[{self._numbers.setdefault(notice, len(self._numbers) + 1)}]" for notice in dict.fromkeys(notices)
        )

    def show(self, console: Console, notes: Sequence[str]) -> None:
        """`notes` are about the whole table."""
        for notice, number in self._numbers.items():
            show(console, f"[{number}] ", notice)
        for note in notes:
            show(console, "", text(f"note: {note}", "dim"))


def text(value: str, style: str = "") -> Text:
    return Text(printable(value), style=style)


def columns(rows: Sequence[Sequence[Cell]], right: Collection[int] = ()) -> list[tuple[Text, Text]]:
    """Each row as its aligned cells and its last cell. That one is free text, and sets no column's width."""
    cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for index, cell in enumerate(row[:-1]):
            widths[index] = max(widths.get(index, 0), cell.cell_len)
    lines = []
    for row in cells:
        line = Text()
        for index, cell in enumerate(row[:-1]):
            padding = " " * (widths[index] - cell.cell_len)
            if widths[index]:
                line += Text.assemble(*((padding, cell) if index in right else (cell, padding)), "  ")
        lines.append((line, row[-1]))
    return lines


def show(console: Console, start: Cell = "", rest: Cell = "") -> None:
    """Prints one line. On a terminal, `rest` wraps under itself, unless it holds a command or a path to copy."""
    start, rest = (cell if isinstance(cell, Text) else text(cell) for cell in (start, rest))
    room = console.width - start.cell_len
    lines = [rest]
    if console.is_terminal and room >= _NARROWEST_WRAP and rest.cell_len > room:
        cut = min((at for word in ("Run: ", "Log: ") if (at := rest.plain.find(word)) > 0), default=len(rest))
        lines = [*rest[:cut].wrap(console, room), *([rest[cut:]] if cut < len(rest) else [])]
    for index, line in enumerate(lines):
        whole = Text.assemble(" " * start.cell_len if index else start, line)
        whole.rstrip()
        console.print(whole if (plain := inert(whole.plain)) == whole.plain else Text(plain), soft_wrap=True)


def show_columns(console: Console, rows: Sequence[Sequence[Cell]], right: Collection[int] = ()) -> None:
    for start, rest in columns(rows, right):
        show(console, start, rest)
