"""A record as GitHub's Markdown, within a limit on its size.

Users' text always stands in code, where nothing is a mention, a link or markup.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from jitlap.report import accounts, words
from jitlap.report.kernels import shortened
from jitlap.report.outline import CHANGED, CaseFinding, Level, Outline, TableRow
from jitlap.text.printable import printable, printable_lines

COMMENT_BYTES = 65_000
"""GitHub takes 65,536 characters."""

SIGNS: dict[Level, str] = {
    "finding": "❌",
    "undone": "🚫",
    "advice": "⚠️",
    "doubt": "❔",
    "excused": "⏭️",
    "fine": "✅",
}

_LONGEST_TEXT = 300
_LONGEST_COMMAND = 2000
_MOST_COMMANDS, _MOST_NOTES = 5, 8
_KERNELS_OF_A_CASE = 3
_FIGURE = re.compile(r"[-+±\d][\d.,e+%×–() ]*(?:[a-zA-Zµ/]{1,9}(?: [-+\d.%×]+)?)?")
_SLACK = 200  # for what closes a part, and says what it left out


def markdown(outline: Outline, most_bytes: int = COMMENT_BYTES, link: str | None = None) -> str:
    """What changed gets its room first, and the rest is folded into what is left."""
    record, findings = outline.record, outline.gravest_first
    changed = [finding for finding in findings if finding.level in CHANGED]
    rest = [finding for finding in findings if finding.level not in CHANGED]
    of_suite = f" of {code(record.suite)}" if record.suite else ""
    about = [f"jitlap {outline.job}{of_suite}", *(f"{name}: {code(text)}" for name, text in outline.context)]
    about.append(f"run {code(record.id)}" + (f", [its logs and files]({link})" if link else ""))
    title, footer = f"### {SIGNS[outline.level]} {outline.headline}\n", f"<sub>{' · '.join(about)}</sub>\n"
    room = most_bytes - _size(title) - _size(footer) - _SLACK
    table = _table(outline.headings, changed, room // 2)
    notes = [
        *(f"- {total}\n" for total in outline.totals),
        *(f"- {code(note)}\n" for note in outline.notes[:_MOST_NOTES]),
    ]
    parts = [table, "".join(_fitting(notes, room // 8)), _reproduce(outline, changed, room // 8)]
    parts.insert(1, "".join(_fitting(map(_accounts, changed), room // 8)))
    parts.append(_diffs(changed, (room - sum(map(_size, parts))) * 2 // 3))
    summary = words.count(len(rest), "other case" if changed else "case")
    parts.append(_folded(summary, _table(outline.headings, rest, room - sum(map(_size, parts)) - _SLACK)))
    return "\n".join(filter(None, [title, *parts, footer]))


def code(text: str) -> str:
    """On one line, and safe in a table's cell."""
    text = printable(text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 1]}…").strip()
    if not re.search(r"[`|<>@&\\]", text):
        return f"`{text}`" if text else ""
    return f"<code>{re.sub(r'[^A-Za-z0-9 ,=()-]', _entity, text)}</code>"


def _entity(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};" if match[0].isascii() else match[0]


def _fenced(language: str, lines: Iterable[str]) -> str:
    body = printable_lines("\n".join(lines)).replace("<!-- jitlap", "<!- - jitlap")  # which marks a comment's parts
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}\n"


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n</details>\n" if body else ""


def _table(headings: Sequence[str], findings: list[CaseFinding], room: int) -> str:
    if not findings:
        return ""
    rows = [row for finding in findings for row in finding.rows]
    used = [at for at in range(len(headings)) if any(any(row.figures[at : at + 1]) for row in rows)]
    has_reasons = any(row.reason for row in rows)

    def line(finding: CaseFinding, row: TableRow) -> str:
        figures = [row.figures[at] if at < len(row.figures) else "" for at in used]
        cells = [f"{'🚀' if row.word == 'faster' else SIGNS[finding.level]}&nbsp;{row.word}", code(finding.case)]
        cells += [text if _FIGURE.fullmatch(text) else code(text) for text in figures]
        if has_reasons:
            cells.append(code(row.reason or ""))
        return f"| {' | '.join(cells)} |\n"

    names = ["", "case", *(headings[at] for at in used), *([""] if has_reasons else [])]
    top = f"| {' | '.join(names)} |\n|{'|'.join('--:' if name in headings[-4:] else ':--' for name in names)}|\n"
    lines = ("".join(line(finding, row) for row in finding.rows[:_MOST_NOTES]) for finding in findings)
    kept = list(_fitting(lines, room - _size(top) - _SLACK))
    left = len(findings) - len(kept)
    table = top + "".join(kept) if kept else ""
    if left:
        table += f"\nThe run's record has {words.count(left, 'more case')}, for which there is no room here.\n"
    return table


def _accounts(finding: CaseFinding) -> str:
    def table(heading: str, rows: list[list[str]]) -> str:
        lines = (f"| {code(name)} | {' | '.join(figures)} |\n" for name, *figures in rows)
        return f"\n| {heading} | base | head | change |\n|:--|--:|--:|--:|\n{''.join(lines)}" if rows else ""

    return "".join(
        f"{code(finding.case)}: {code(accounts.sentence(account))}\n"
        f"{table('part', accounts.rows(account))}{table('host function', accounts.host_rows(account))}\n"
        for account in finding.accounts
    )


def _reproduce(outline: Outline, changed: list[CaseFinding], room: int) -> str:
    """Each case by itself if they are few. A command is never cut short."""
    own = list(dict.fromkeys(finding.reproduce for finding in changed if finding.reproduce))
    whole = [outline.record.reproduce] if outline.record.reproduce else []
    commands = own if 0 < len(own) <= _MOST_COMMANDS else [*whole, *own[:1]]
    commands += outline.record.reduce_commands()[:_MOST_COMMANDS]
    kept = list(_fitting((printable(command) for command in commands if len(command) <= _LONGEST_COMMAND), room // 3))
    return f"To reproduce:\n\n{_fenced('sh', kept)}" if kept else ""


def _diffs(findings: list[CaseFinding], room: int) -> str:
    def of(finding: CaseFinding) -> str:
        blocks = []
        for change in finding.changes[:_KERNELS_OF_A_CASE]:
            lines = change.diff.removesuffix("\n").split("\n")
            title = " ".join(
                filter(None, [code(words.kernel(change)), words.kernel_fate(change), words.kernel_times(change)])
            )
            blocks.append(f"{title}\n\n{_fenced('diff', shortened(lines[2:]))}")
        if rest := len(finding.changes) - len(blocks):
            blocks.append(f"And {words.count(rest, 'more kernel')}.\n")
        name = re.sub(r"[^A-Za-z0-9 .,=()\[\]-]", _entity, printable(finding.case[:_LONGEST_TEXT]))
        return _folded(
            f"{words.count(len(finding.changes), 'changed kernel')} in <code>{name}</code>", "\n".join(blocks)
        )

    changed = [finding for finding in findings if finding.changes]
    kept = list(_fitting((of(finding) + "\n" for finding in changed), room - _SLACK))
    if left := len(changed) - len(kept):
        kept.append(f"The run's folder has the diffs of {words.count(left, 'more case')}.\n")
    return "".join(kept)


def _fitting(parts: Iterable[str], room: int) -> Iterator[str]:
    for part in parts:
        if (room := room - _size(part)) < 0:
            return
        yield part


def _size(text: str) -> int:
    return len(text.encode())
