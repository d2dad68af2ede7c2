"""A graph as an SVG picture: one row for each op, with its edges in lanes at the left, as in a log of commits.

A free layout of a deep network is metres long or unreadably small. Rows keep the text at one size, and searchable.
"""

import colorsys
import itertools
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from jitlap.record.kernels import Node
from jitlap.record.units import format_seconds
from jitlap.text.printable import printable

_MOST_ROWS = 400  # beyond this, each run of ops in one layer shares a row
_MOST_LANES = 24  # further edges are drawn as stubs
_ROW, _LANE, _LETTER, _TOP, _BAR = 20, 12, 7.3, 52, 90
_LONGEST = (48, 64, 80)


@dataclass
class _Row:
    cells: tuple[str, str, str]
    inputs: set[int]
    seconds: float


def picture(title: str, nodes: Sequence[Node], seconds: Mapping[int, float]) -> str:
    """`seconds` are by node, where they are known."""
    rows = _rows(nodes, seconds)
    lanes = _lanes(rows)
    left = 24 + _LANE * (max(lanes) + 1)
    widths = [max(len(row.cells[column]) for row in rows) * _LETTER + 16 for column in range(3)]
    starts = list(itertools.accumulate([left + (_BAR + 70 if seconds else 0), *widths]))
    slowest = max(row.seconds for row in rows)
    parts = [f'<text x="12" y="24" font-weight="bold">{_text(title)}</text>']
    for index, row in enumerate(rows):
        y = _y(index)
        if index % 2:
            parts.append(f'<rect y="{y - _ROW / 2}" width="100%" height="{_ROW}" fill="#f4f5f7"/>')
        if row.seconds:
            bar = _BAR * row.seconds / slowest
            parts.append(f'<rect x="{left + 62}" y="{y - 5}" width="{bar:.1f}" height="10" fill="#e8703a"/>')
            parts.append(f'<text x="{left + 56}" y="{y + 4}" text-anchor="end">{format_seconds(row.seconds)}</text>')
        for x, cell, colour in zip(starts, row.cells, (_colour(row), "#222", "#666"), strict=False):
            parts.append(f'<text x="{x:.0f}" y="{y + 4}" fill="{colour}">{_text(cell)}</text>')
    for index, row in enumerate(rows):
        parts += [_edge(lanes[source], source, lanes[index], index) for source in sorted(row.inputs)]
    parts += [f'<circle cx="{_x(lanes[i])}" cy="{_y(i)}" r="4" fill="{_colour(row)}"/>' for i, row in enumerate(rows)]
    size = f'width="{max(starts[-1], len(title) * _LETTER + 24):.0f}" height="{_y(len(rows))}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _rows(nodes: Sequence[Node], seconds: Mapping[int, float]) -> list[_Row]:
    """Work on the weights alone is left out, unless it takes time."""
    shown: dict[int, Node] = {}
    for index, node in enumerate(nodes):
        if (
            (node.kernel is None and not node.inputs)
            or index in seconds
            or any(source in shown for source in node.inputs)
        ):
            shown[index] = node
    shown = shown if any(node.kernel is not None for node in shown.values()) else dict(enumerate(nodes))
    folds = len(shown) > _MOST_ROWS
    rows: list[_Row] = []
    row_of: dict[int, int] = {}
    for _, run in itertools.groupby(shown, lambda index: (folds and shown[index].layer) or index):
        indices = list(run)
        inputs = {row_of[source] for index in indices for source in shown[index].inputs if source in row_of}
        row_of |= dict.fromkeys(indices, len(rows))
        last, names = shown[indices[-1]], Counter(shown[index].name for index in indices)
        shapes = last.shapes or ""
        cells = (
            " ".join(name if count == 1 else f"{name}×{count}" for name, count in names.items()),
            last.layer or "",
            shapes if len(shapes) <= _LONGEST[2] and len(indices) == 1 else shapes[max(shapes.rfind("->"), 0) :],
        )
        name, layer, shapes = map(_shortened, cells, _LONGEST)
        rows.append(_Row((name, layer, shapes), inputs, sum(seconds.get(index, 0) for index in indices)))
    return rows


def _lanes(rows: list[_Row]) -> list[int]:
    """Each result holds the leftmost free lane until its last use."""
    last_use = {source: index for index, row in enumerate(rows) for source in row.inputs}
    busy_until = [0] * _MOST_LANES
    lanes = []
    for index in range(len(rows)):
        lanes.append(lane := next((lane for lane, end in enumerate(busy_until) if end <= index), _MOST_LANES))
        if lane < _MOST_LANES:
            busy_until[lane] = last_use.get(index, index)
    return lanes


def _edge(lane: int, source: int, to_lane: int, target: int) -> str:
    x, bend, end = _x(lane), _y(target) - _ROW, _y(target)
    start, dashes = (bend, ' stroke-dasharray="2"') if lane == _MOST_LANES else (_y(source), "")
    path = f"M{x} {start}V{bend}C{x} {end - 6} {_x(to_lane)} {end - 14} {_x(to_lane)} {end}"
    return f'<path d="{path}" fill="none" stroke="#8a94a0" stroke-width="1.4"{dashes}/>'


def _x(lane: int) -> int:
    return 16 + lane * _LANE


def _y(row: int) -> int:
    return _TOP + row * _ROW


def _colour(row: _Row) -> str:
    hue = zlib.crc32(row.cells[0].encode(errors="replace")) % 360 / 360
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue, 0.32, 0.75)).hex()


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"


def _text(text: str) -> str:
    return escape(printable(text))
