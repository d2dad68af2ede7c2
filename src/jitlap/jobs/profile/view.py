"""A profile as tables for the terminal, and as findings."""

import os
from collections import Counter

from rich.console import Console
from rich.text import Text

from jitlap.analysis.kernels import roofline
from jitlap.jobs.profile.record import Profile, Profiled
from jitlap.record.case import BASELINE
from jitlap.record.kernels import Op
from jitlap.record.metrics import COMPILE_TIME
from jitlap.record.units import format_seconds, format_value
from jitlap.report import words
from jitlap.report.layout import Cell, Remarks, show, show_columns, text
from jitlap.report.outline import CaseFinding, Outline, TableRow, level_of, word_of

_MOST_ROWS = 15
_MOST_NAMES = 6
_SLOWEST = 5
_WIDEST = 60


def outline(profile: Profile, strict: bool) -> Outline:
    findings = [_finding(case, strict) for case in profile.cases]
    compilers = [("compilers", words.compilers(profile.all_results()))]
    return Outline(
        profile, strict, "profile", findings, ("op", "layer", "time", "share", "calls", "latency"), compilers
    )


def _finding(case: Profiled, strict: bool) -> CaseFinding:
    """Its rows are its slowest ops."""
    result, word = case.result, word_of(case.result)
    latency = format_seconds(case.latency) if case.latency else ""
    rows = [
        TableRow(
            word, [op.name, op.layer or "", format_seconds(op.seconds), f"{op.share:.1%}", f"{op.calls:.4g}", latency]
        )
        for op in case.ops[:_SLOWEST]
    ]
    said = result.reason or ", ".join([latency, *(f"{op.share:.0%} in {op.name}" for op in case.ops[:_SLOWEST])])
    if result.reason or not rows:
        rows.insert(0, TableRow(word, (), said))
    notices = words.notices({"": result})
    return CaseFinding(case.case, word, level_of(result, strict), said, rows, result.seconds or 0, notices=notices)


def show_record(console: Console, profile: Profile, full: bool) -> None:
    show(console, words.machine(profile.machine))
    show(console, "", words.compilers(case.result for case in profile.cases))
    remarks = Remarks()
    for case in profile.cases:
        show(console)
        show(console, text(f"{case.case} {remarks.marks(words.notices({'': case.result}))}", "bold"))
        if case.latency is None:
            status = text(case.result.status, words.status_style(case.result.status))
            show(console, Text.assemble("  ", status, "  "), str(case.result.reason))
        else:
            _show_ops(console, case, case.latency, full)
    show(console)
    remarks.show(console, profile.notes)
    if any(case.ops for case in profile.cases):
        generates = any(case.result.output is not None for case in profile.cases)
        per_token = " A language model's are for one token, with a share of the prompt." if generates else ""
        show(console, "", text(f"Times are medians, for one call of the model.{per_token}", "dim"))
    counts = Counter[str](case.result.status for case in profile.cases) + Counter({"not run": len(profile.pending)})
    show(console, "", text(f"{words.tally(counts)}. Run {profile.id}", "bold"))


def compiling(case: Profiled) -> list[str]:
    if not (case.result.compile_phases and case.latency) or case.result.settings.get("backend") == BASELINE:
        return []
    lines = [f"Compiling took {words.value(case.result.metrics[COMPILE_TIME])}: {words.compile_phases(case.result)}."]
    if case.eager_latency:
        eager = f"eager's {format_seconds(case.eager_latency)}"
        lines.append(
            f"It has paid off after about {words.count(case.pays_off_after, 'call')}, against {eager} a call."
            if case.pays_off_after
            else f"It does not pay off, since a call is no faster than {eager}."
        )
    return lines


def by_op(case: Profiled) -> list[tuple[str, list[Op]]]:
    """The rows of each kind of op, the kind that takes longest first."""
    by_name: dict[str, list[Op]] = {}
    for op in case.ops:
        by_name.setdefault(op.name, []).append(op)
    return sorted(by_name.items(), key=lambda item: -sum(op.seconds for op in item[1]))


def of_roofline(op: Op) -> str:
    return "" if op.of_roofline is None else f"{op.of_roofline:.0%}{'!' if op.is_impossible else ''}"


def headroom(case: Profiled) -> list[str]:
    """The device's peaks, and the ops that have the most time to win."""
    if not case.peaks:
        return []
    flops, rates = format_value(max(case.peaks.flops.values()), "FLOP/s"), [rate for _, rate in case.peaks.bandwidth]
    caches = f" from memory, and up to {format_value(max(rates), 'B/s')} from its caches" if len(rates) > 1 else ""
    lines = [f"The device peaks at {flops}, and at {format_value(rates[-1], 'B/s')}{caches}."]
    for op in roofline.by_gain(case.ops)[:_SLOWEST]:
        name = f"{op.name} in {op.layer}" if op.layer else f"{op.name} -> {(op.shapes or '').rpartition('-> ')[2]}"
        lines.append(f"{format_seconds(op.gain)} to win, at {of_roofline(op)} of the peak {op.bound}: {name}")
    return lines


def _show_ops(console: Console, case: Profiled, latency: float, full: bool) -> None:
    whole = max(latency, sum(op.seconds for op in case.ops))

    def figures(seconds: float, calls: float = 0, reached: str = "") -> list[Cell]:
        return [
            f"  {format_seconds(seconds) if seconds else 0}",
            f"{seconds / whole:.1%}",
            f"{calls:,.10g}" if calls else "",
            reached,
        ]

    def total(label: str, ops: list[Op]) -> list[Cell]:
        return [*figures(sum(op.seconds for op in ops), round(sum(op.calls for op in ops), 2)), label]

    def short(value: str | None) -> str:
        return value or "" if full or len(value or "") <= _WIDEST else f"{str(value)[:28]}…{str(value)[-31:]}"

    listed, rest = (case.ops, []) if full else (case.ops[:_MOST_ROWS], case.ops[_MOST_ROWS:])
    places = [": ".join(filter(None, [op.stage, op.layer])) for op in listed]
    heading = ["time", "share", "calls", "roofline", "op", "layer" if any(places) else "", "shapes"]
    rows: list[list[Cell]] = [[text(name, "bold") for name in heading]]
    for op, place in zip(listed, places, strict=True):
        rows.append(
            [
                *figures(op.seconds, round(op.calls, 2), of_roofline(op)),
                short(op.name),
                short(place),
                text(short(op.shapes), "dim"),
            ]
        )
    if rest:
        rows.append(total(f"{len(rest):,} more, which --full lists", rest))
    rows += [
        [*figures(case.unaccounted or 0), "unaccounted for"],
        [f"  {format_seconds(latency)}", "", "", "", text("latency", "bold")],
    ]
    if rest and 2 * len(by_name := by_op(case)) <= len(case.ops):
        rows += [[""], *(total(f"every {name}", ops) for name, ops in by_name[:_MOST_NAMES])]
    show_columns(console, rows, right=(0, 1, 2, 3))
    for line in (*headroom(case), *compiling(case)):
        show(console, "  ", line)
    names = ", ".join(os.path.basename(path) for path in [str(case.trace), *case.graphs])
    show(console, f"  In {os.path.dirname(str(case.trace))}: {names}")
