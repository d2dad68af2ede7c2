"""An A/B, a bisection and a machine's noise, as tables for the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from jitlap.jobs.ab.noise import Noise
from jitlap.jobs.bisect.record import Bisection
from jitlap.record.ab import Ab, Comparison, Sides
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.kernels import show_changes, show_explanation
from jitlap.report.layout import Cell, Remarks, show, show_columns, text

_HEADINGS = ("", "base", "head", "change", "interval", "pairs", "verdict", "")


def show_ab(console: Console, ab: Ab, full: bool) -> None:
    for line in words.machines(ab.machine, (sides.head for sides in ab.cases)):
        show(console, line)
    for name, given in (("base", ab.base), ("head", ab.head)):
        show(console, f"{name}: ", words.side(given, [sides.results[name] for sides in ab.cases]))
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
        if sides.kernels:
            show_explanation(console, sides, sides.kernels, ab.id, full)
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
            f"  {row.metric}{' (higher is better)' * (sides.base.metrics[row.metric].better == 'higher')}",
            *_values(sides, row.metric),
            change,
            interval,
            str(row.pairs),
            verdict,
            words.doubt(row),
        ]
    judged = {row.metric for row in comparisons if row.verdict != "broken"}
    if judged and "compile_time" not in judged and all("compile_time" in r.metrics for r in sides.results.values()):
        yield ["  compile_time", *_values(sides, "compile_time"), ""]


def _values(sides: Sides, metric: str) -> list[Cell]:
    return [format_value(one.metrics[metric].value, one.metrics[metric].unit) for one in sides.results.values()]


def show_bisection(console: Console, bisection: Bisection, full: bool) -> None:
    show(console, words.machine(bisection.machine))
    show(console, f"{bisection.case or 'bisecting'}, from {bisection.good[:10]} to {bisection.bad[:10]}")
    show(console)
    rows: list[list[Cell]] = [[text(name, "bold") for name in ("commit", "subject", "against", "outcome", "")]]
    for step in bisection.steps:
        outcome = text(step.outcome, {"good": "green", "bad": "bold red"}.get(step.outcome, "yellow"))
        found = words.finding(step.comparison) if step.comparison else step.reason or ""
        rows.append([step.commit[:10], step.subject[:40], (step.against or "")[:10], outcome, found])
    show_columns(console, rows)
    show(console)
    subjects = {step.commit: step.subject for step in bisection.steps}
    if bisection.culprit:
        show(console, text(f"The culprit is {bisection.culprit} {subjects[bisection.culprit]}", "bold"))
        show(console, "", bisection.reason)
        if bisection.kernels:
            show_changes(console, bisection.kernels, full, f"jitlap show {bisection.id} --full")
        return
    show(console, "", text(f"No culprit: {bisection.reason}", "bold"))
    for commit in bisection.suspects:
        show(console, f"  {commit[:10]} ", subjects.get(commit, ""))


def show_noise(console: Console, noise: Noise) -> None:
    show(console, words.machine(noise.machine))
    for case in noise.noise:
        show(console)
        show(console, text(case.case, "bold"))
        show(console, "identical sides: ", f"{case.comparison.verdict} {words.finding(case.comparison)}")
        if case.spread is None or case.pair_seconds is None:
            continue
        show(console, f"{case.pairs} pairs took {case.pair_seconds:.1f} s each, and varied by {case.spread:.2%}.")
        rows: list[list[Cell]] = [
            [text(name, "bold") for name in ("change", "--margin", "pairs", "time to find it", "")]
        ]
        for reach in case.resolves:
            time = words.duration(reach.seconds) if reach.seconds else "out of reach"
            rows.append([f"{reach.change * 100:g}%", f"{reach.margin * 100:g}%", str(reach.pairs or ""), time, ""])
        show_columns(console, rows, right=(0, 1, 2, 3))
        show(console, "", text("An estimate for one case, and for finding the change nine times in ten.", "dim"))
