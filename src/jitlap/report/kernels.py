"""Changed kernels for the terminal: a table, and then a coloured diff of each, the most important first."""

import re
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.text import Text

from jitlap.record.kernels import Difference, KernelChange
from jitlap.record.units import format_seconds
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text

_MOST_ROWS = 20
_MOST_DIFFS = 5
_MOST_LINES = 30
_WIDEST = 150
_FEWEST_REPEATS, _LONGEST_EDIT = 5, 16
_STYLES = {"@": "cyan", "-": "red", "+": "green"}


def show_changes(console: Console, difference: Difference, full: bool, whole: str) -> None:
    """`whole` says where to see what was folded."""
    if not (changes := difference.changes):
        return
    is_timed = changes[0].base_seconds is not None
    heading = ["", *(["change", "base", "head"] if is_timed else []), "launches", "lines", "kernel"]
    rows = [_row(change, is_timed) for change in changes[: None if full else _MOST_ROWS]]
    show(console)
    show_columns(console, [[text(name, "bold") for name in heading], *rows], right=range(len(heading) - 1))
    if len(rows) < len(changes):
        show(console, "", text(f"     and {len(changes) - len(rows):,} more", "dim"))
    is_folded = not full and len(changes) > _MOST_DIFFS
    for change in changes[: None if full else _MOST_DIFFS]:
        old, new, *lines = change.diff.removesuffix("\n").split("\n")
        show(console)
        show(console, text(old, "bold"))
        show(console, text(new, "bold"))
        kept: list[str] = lines if full else shortened(lines)
        for line in kept:
            show(console, text(line.expandtabs(4), _STYLES.get(line[:1], "dim" if line[:1] == "." else "")))
        is_folded |= kept != lines
    if source := next(filter(None, difference.sources), None):
        show(console)
        show(console, text(f"  Both sides' own sources are in {Path(source).parents[1]}", "dim"))
    if is_folded:
        show(console)
        show(console, text(f"  To see all of it: {whole}", "dim"))


def _row(change: KernelChange, is_timed: bool) -> list[Cell]:
    times: list[Cell] = []
    if is_timed:
        before, after = change.base_seconds or 0, change.head_seconds or 0
        gain = f"{'+' if after > before else '-'}{format_seconds(abs(after - before))}" if after != before else ""
        times = [
            text(gain, "red" if after > before else "green"),
            *(format_seconds(t) if t else "" for t in (before, after)),
        ]
    counts = dict.fromkeys(str(count) for count in (change.base_launches, change.head_launches) if count)
    signs = Counter(line[:1] for line in change.diff.split("\n")[2:] if not line[1:].startswith("launches: "))
    names = words.kernel(change)
    remark = "  ".join(
        filter(None, [words.kernel_fate(change), "library call" if change.kind == "library" else "", change.layer])
    )
    lines = " ".join(f"{sign}{signs[sign]}" for sign in "-+" if signs[sign])
    return [f"  {change.rank}", *times, "→".join(counts), lines, Text.assemble(text(names), "  ", text(remark, "dim"))]


def shortened(lines: list[str]) -> list[str]:
    """The lines of a diff, few and narrow enough to read."""
    return _cropped(_folded(_without_repeats(lines)))


def _without_repeats(lines: list[str]) -> list[str]:
    """An unrolled loop has one edit many times, with other numbers. It is shown once."""
    edited = [at for at, line in enumerate(lines) if line[:1] in ("-", "+")]
    shapes = [lines[at][0] + re.sub(r"-?\d+", "0", lines[at][1:]) for at in edited]

    def repeats(start: int, length: int) -> int:
        count, edit = 1, shapes[start : start + length]
        while shapes[start + count * length : start + (count + 1) * length] == edit:
            count += 1
        return count

    kept: list[str] = []
    start = copied = 0
    while start < len(edited):
        counts = {length: repeats(start, length) for length in range(1, _LONGEST_EDIT + 1)}
        often = [length for length, count in counts.items() if count >= _FEWEST_REPEATS]
        if not often:
            start += 1
            continue
        length = max(often, key=lambda length: length * counts[length])
        what = "that line" if length == 1 else f"those {length} changed lines"
        kept += lines[copied : edited[start + length - 1] + 1]
        kept.append(f"... {what} {counts[length] - 1:,} more times, with other numbers")
        start += length * counts[length]
        copied = edited[start - 1] + 1
    return [*kept, *lines[copied:]]


def _folded(lines: list[str]) -> list[str]:
    """A long run of removed lines is cut short too, or it would leave no room for what replaced it."""
    if len(lines) <= _MOST_LINES:
        return lines
    kept: list[str] = []
    start = 0
    while start < len(lines) and len(kept) < _MOST_LINES:
        end = next((at for at in range(start, len(lines)) if lines[at][:1] != lines[start][:1]), len(lines))
        room = _MOST_LINES // 4
        kept += (
            lines[start:end] if end - start <= room + 1 else [*lines[start : start + room], _more(end - start - room)]
        )
        start = end
    return [*kept, _more(len(lines) - start)] if start < len(lines) else kept


def _more(count: int) -> str:
    return f"... {words.count(count, 'more line')}"


def _cropped(lines: list[str]) -> list[str]:
    """A long line keeps the place where it parts from the most similar line on the other side."""
    from rapidfuzz.distance import Prefix  # only now, since every command imports this module

    cropped = []
    for line in lines:
        if len(line) > _WIDEST:
            others = [other[1:] for other in lines if {other[:1], line[:1]} == {"-", "+"}]
            shared = max((Prefix.similarity(line[1:], other) for other in others), default=0)
            line = f"{line[:40]}…{line[shared - 30 :]}" if shared > _WIDEST - 40 else line
        cropped.append(line if len(line) <= _WIDEST else f"{line[: _WIDEST - 1]}…")
    return cropped
