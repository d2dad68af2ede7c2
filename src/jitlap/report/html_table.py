"""A record as one plain HTML table, for a notebook."""

from collections.abc import Iterable
from html import escape

from jitlap.report.outline import Outline
from jitlap.text.printable import printable

_MOST_ROWS = 200


def html_table(outline: Outline) -> str:
    width = len(outline.headings)
    rows = [
        [finding.case, row.word, *row.figures, *[""] * (width - len(row.figures)), row.reason or ""]
        for finding in outline.findings
        for row in finding.rows
    ]
    notes = [*outline.totals, *outline.notes]
    if len(rows) > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS} of {len(rows):,} rows. rows() has them all.")
    body = "".join(_row("td", row) for row in rows[:_MOST_ROWS])
    table = f"<table><thead>{_row('th', ['case', '', *outline.headings, ''])}</thead><tbody>{body}</tbody></table>"
    said = "".join(f"<p>{_text(note)}</p>" for note in notes)
    # Those classes keep a notebook from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(outline.headline)}</b></p>{table}{said}</div>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for cell in cells) + "</tr>"


def _text(text: str) -> str:
    return escape(printable(text))
