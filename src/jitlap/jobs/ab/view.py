"""An A/B as a table for the terminal, and as findings."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from jitlap.jobs.ab.record import Ab
from jitlap.record.comparison import Comparison, Sides
from jitlap.record.kernels import Explanation
from jitlap.record.metrics import COMPILE_TIME
from jitlap.report import accounts, words
from jitlap.report.kernels import show_changes
from jitlap.report.layout import Cell, Remarks, show, show_columns, text
from jitlap.report.outline import CaseFinding, Level, Outline, TableRow, gravest, level_of
from jitlap.worker.clock import LATENCY

_HEADINGS = ("", "base", "head", "change", "interval", "pairs", "verdict", "")


def outline(ab: Ab, strict: bool) -> Outline:
    by_case, totals = ab.by_case(), []
    findings = [_finding(sides, by_case.get(sides.case, []), strict) for sides in ab.cases]
    if (mean := ab.summary.geometric_means.get(LATENCY)) and mean.cases > 1:
        moved = f"{words.change(mean.ratio)} ({words.interval(mean.low, mean.high)})"
        totals.append(f"The geometric mean of the latency is {moved}, over {words.count(mean.cases, 'case')}.")
    unlike = {row.case for row in ab.comparisons if row.outputs_differ}
    remark = f"the sides' outputs differ in {words.count(len(unlike), 'case')}" if unlike else ""
    headings = ("metric", "base", "head", "change", "interval")
    return Outline(ab, strict, "A/B", findings, headings, _sides(ab) if ab.cases else [], remark=remark, totals=totals)


def _sides(ab: Ab) -> list[tuple[str, str]]:
    given = {"base": ab.base, "head": ab.head}
    return [(name, words.side(given[name], [sides.results[name] for sides in ab.cases])) for name in given]


def _finding(sides: Sides, comparisons: list[Comparison], strict: bool) -> CaseFinding:
    word, levels = words.overall(comparisons), [level_of(result, strict) for result in sides.results.values()]
    by_verdict: dict[str, Level] = {"slower": "finding", "faster": "advice", "same": "fine"}
    by_verdict |= {"unsure": "finding" if strict else "doubt", "broken": "excused" if "excused" in levels else "undone"}
    levels += [by_verdict[word]]
    if any(row.outputs_differ for row in comparisons):
        levels.append("advice")
    if by_verdict[word] in ("fine", "advice", "doubt"):  # what only `strict` makes a finding of
        if lax := next((result for result in sides.results.values() if result.is_finding(strict)), None):
            return CaseFinding(
                sides.case,
                lax.status,
                "finding",
                str(lax.reason),
                [TableRow(lax.status, (), lax.reason)],
                outcome=sides,
            )
        if strict and (kernels := sides.kernels) and kernels.verdict == "changed":
            row = TableRow("changed", (), kernels.summary)
            return CaseFinding(
                sides.case, row.word, "finding", kernels.summary, [row], changes=kernels.changes, outcome=sides
            )
    moved = [row for row in comparisons if row.verdict in ("slower", "faster")]
    shown = moved if word in ("slower", "faster") else [row for row in comparisons if row.primary]
    said = "; ".join(map(words.finding, shown))
    again = next((row.reproduce for row in comparisons if row.reproduce), None)
    rows = [TableRow(row.verdict, _compared(sides, row), words.doubt(row)) for row in shown]
    changes, notices = sides.kernels.changes if sides.kernels else [], words.notices(sides.results)
    return CaseFinding(
        sides.case, word, gravest(levels), said, rows, sides.seconds, again, changes, notices, sides, sides.accounts
    )


def _compared(sides: Sides, row: Comparison) -> list[str]:
    if row.verdict == "broken":
        return []
    interval = words.interval(row.low, row.high) if row.low and row.high else ""
    return [row.metric, *words.levels(sides, row), words.change(row.ratio) if row.ratio else "", interval]


def show_record(console: Console, ab: Ab, full: bool) -> None:
    for line in words.machines(ab.machine, (sides.head for sides in ab.cases)):
        show(console, line)
    for name, side in _sides(ab):
        show(console, f"{name}: ", side)
    by_case, remarks = ab.by_case(), Remarks()
    rows: list[list[Cell]] = [[text(name, "bold") for name in _HEADINGS]]
    for sides in ab.cases:
        rows += _rows(sides, by_case.get(sides.case, []), remarks)
    means = [(metric, mean) for metric, mean in ab.summary.geometric_means.items() if mean.cases > 1]
    if means:
        rows.append([text("geometric mean", "bold")])
    for metric, mean in means:
        over = f"over {words.count(mean.cases, 'case')}"
        rows.append([f"  {metric}", "", "", words.change(mean.ratio), words.interval(mean.low, mean.high), over])
    show(console)
    if ab.cases:
        show_columns(console, rows, right=(1, 2, 3, 5))
        show(console)
    for sides in ab.cases:
        if sides.kernels or sides.accounts:
            _show_explanation(console, sides, ab.id, full)
    remarks.show(console, ab.notes)
    if commands := dict.fromkeys(row.reproduce for row in ab.comparisons if row.reproduce):
        show(console, "To reproduce:")
        for command in commands:
            show(console, f"  {command}")
    if any(row.low for row in ab.comparisons):
        show(
            console,
            "",
            text(f"change: head over base. All intervals hold at once, {1 - ab.error_rate:.0%} of the time.", "dim"),
        )
    counts = Counter[str](map(words.overall, by_case.values())) + Counter({"not run": len(ab.pending)})
    show(console, "", text(f"{words.tally(counts)}. Run {ab.id}", "bold"))


def _rows(sides: Sides, comparisons: list[Comparison], remarks: Remarks) -> Iterator[list[Cell]]:
    notices = [*(f"note: {note}" for note in sides.notes), *words.notices(sides.results)]
    yield [text(f"{sides.case} {remarks.marks(notices)}", "bold")]
    for row in comparisons:
        verdict = text(row.verdict, words.status_style(row.verdict))
        if row.verdict == "broken":
            yield [Text.assemble("  ", verdict, "  ", text(str(row.reason)))]
            continue
        change = words.change(row.ratio) if row.ratio else ""
        interval = words.interval(row.low, row.high) if row.low and row.high else ""
        yield [
            f"  {row.metric}{' (higher is better)' if sides.base.metrics[row.metric].better == 'higher' else ''}",
            *words.levels(sides, row),
            change,
            interval,
            str(row.pairs),
            verdict,
            words.doubt(row),
        ]
    judged = {row.metric for row in comparisons if row.verdict != "broken"}
    if judged and COMPILE_TIME not in judged and all(COMPILE_TIME in side.metrics for side in sides.results.values()):
        yield [f"  {COMPILE_TIME}", *(words.value(side.metrics[COMPILE_TIME]) for side in sides.results.values()), ""]


def _show_explanation(console: Console, sides: Sides, run: str, full: bool) -> None:
    show(console, text(f"Why: {sides.case}", "bold"))
    for account in sides.accounts:
        show(console, "  ", accounts.sentence(account))
        for heading, rows in (("", accounts.rows(account)), ("host function", accounts.host_rows(account))):
            if rows:
                top: list[Cell] = [text(name, "bold") for name in (f"  {heading}", "base", "head", "change")]
                show(console)
                show_columns(console, [top, *([f"  {name}", *figures] for name, *figures in rows)], right=(1, 2, 3))
        show(console)
    if kernels := sides.kernels:
        show(console, "  ", kernels_sentence(sides, kernels))
        show_changes(console, kernels, full, f"jitlap show {run} --full")
        show(console)


def kernels_sentence(sides: Sides, kernels: Explanation) -> str:
    if kernels.verdict != "same":
        return kernels.summary
    script = ", or in how often the script runs them" if "command" in sides.head.settings else ""
    cause = "" if sides.accounts else f", so the cause is in the runtime{script}"
    return f"No kernel changed ({kernels.summary}){cause}."
