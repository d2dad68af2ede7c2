"""A reduction as a few lines for the terminal, and as findings."""

import math
from collections import Counter

from rich.console import Console
from rich.text import Text

from jitlap.jobs.reduce.record import CurvePoint, Reduced, Reduction
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text
from jitlap.report.outline import CaseFinding, Outline, TableRow, level_of, word_of

_MOST_OPS = 10
_CULPRITS = {
    "compiler": "the compiler's",
    "export": "the exporter's",
    "workload": "the workload's",
    None: "of unknown origin",
}
_DECADES = 8  # of the bars, whose middle is the limit


def outline(reduction: Reduction, strict: bool) -> Outline:
    findings = []
    for case in reduction.cases:
        word, said = word_of(case.result), " ".join(sentences(case)) if case.result.reason else ""
        ops = " + ".join(op.name for op in case.ops[:_MOST_OPS])
        row = TableRow(word, [case.blame or "", ops, case.guilty_pass or "", case.reproducer or ""], said)
        findings.append(CaseFinding(case.case, word, level_of(case.result, strict), said, [row], outcome=case))
    compilers = [("compilers", words.compilers(reduction.all_results()))]
    return Outline(reduction, strict, "reduction", findings, ("blame", "ops", "pass", "reproducer"), compilers)


def sentences(case: Reduced) -> list[str]:
    if not case.ops:
        return [
            f"{own}." for own in (case.result.reason, case.reason and case.reason[0].upper() + case.reason[1:]) if own
        ]
    stage = f" of stage {case.stage}" if case.stage else ""
    size = f"{len(case.ops):,} of the {words.count(case.ops_before, 'op')}{stage}"
    said = [f"The fault is {_CULPRITS[case.blame]}, and it shows in {size}."]
    if case.accumulates:
        said.append("No few ops are to blame: the error builds up over them.")
    if case.is_flaky:
        said.append("It is flaky: the same graph is sometimes right.")
    return said


def conclusions(case: Reduced) -> list[str]:
    lines = [f"It goes away without {case.guilty_pass}."] if case.guilty_pass else []
    lines += [f"That mends the whole model too: {case.workaround}"] if case.workaround else []
    lines += [f"Reproducer: python {words.shell(case.reproducer)}"] if case.reproducer else []
    return lines + ([f"note: {case.reason}"] if case.reason and case.ops else [])


def bar(point: CurvePoint) -> float:
    """From 0 to 1."""
    if point.error is None or not point.limit:
        return float(point.fails)
    return min(max(0.5 + math.log10(max(point.error, 1e-300) / point.limit) / _DECADES, 0), 1)


def show_record(console: Console, reduction: Reduction, full: bool) -> None:
    show(console, words.machine(reduction.machine))
    show(console, "", words.compilers(reduction.all_results()))
    for case in reduction.cases:
        show(console)
        show(console, Text.assemble(text(case.case, "bold"), "  ", text(case.status, words.status_style(case.status))))
        for sentence in sentences(case):
            show(console, "  ", sentence)
        if case.ops:
            _show_piece(console, case, full)
    show(console)
    for note in reduction.notes:
        show(console, "", f"note: {note}")
    counts = Counter[str](case.status for case in reduction.cases) + Counter({"not run": len(reduction.pending)})
    show(console, "", text(f"{words.tally(counts)}. Run {reduction.id}", "bold"))


def _show_piece(console: Console, case: Reduced, full: bool) -> None:
    ops = case.ops if full else case.ops[:_MOST_OPS]
    rows: list[list[Cell]] = [[f"    {op.name}", op.layer or "", op.source or "", ""] for op in ops]
    show_columns(
        console, [*rows, *([[f"    and {len(case.ops) - len(ops):,} more"]] if len(ops) < len(case.ops) else [])]
    )
    tensors = ", ".join(str(shape) for shape in case.shapes[:_MOST_OPS] if shape)
    if case.fault:
        show(console, "  ", f"On tensors of {tensors}: {case.fault}" if tensors else case.fault)
    if case.values:
        values: list[list[Cell]] = [[f"    {own.index}", own.actual, own.expected] for own in case.values]
        show_columns(
            console, [[text(name, "bold") for name in ("    at", "actual", "expected")], *values], right=(1, 2)
        )
    if case.accumulates:
        curve: list[list[Cell]] = [
            [f"    after {point.ops:,} ops", f"{point.error or 0:.1e}", f"limit {point.limit or 0:.1e}", ""]
            for point in case.curve
        ]
        show_columns(console, curve)
    for line in conclusions(case):
        show(console, f"  {line}")
