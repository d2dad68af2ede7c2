"""The wording of records, shared by every report."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping

from jitlap.analysis.timing import spread
from jitlap.record.case import Settings, spell
from jitlap.record.comparison import Comparison, Sides, Verdict
from jitlap.record.kernels import KernelChange
from jitlap.record.machine import Machine, Source
from jitlap.record.metrics import STALL_TIME, shown_in
from jitlap.record.result import FAILURES, RAN, Compiler, Metric, Result
from jitlap.record.units import format_bytes, format_seconds, format_value
from jitlap.worker.clock import LATENCY

_WORST_FIRST: tuple[Verdict, ...] = ("broken", "slower", "unsure", "faster", "same")
_AUTODIFF = {
    "backward": "by backward()",
    "joint graph": "from an exported joint graph",
    "own": "by the framework's own autodiff",
}
_MOST_SHOWN = 10_001.0


def status_style(status: str) -> str:
    """Of a status or a verdict."""
    if status in ("ok", "compiled", "captured", "same", "faster"):
        return "green"
    return "bold red" if status in (*FAILURES, "slower", "changed", "broken") else "yellow"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def machine(described: Machine) -> str:
    cards = Counter(gpu.name + (f" ({gpu.architecture})" if gpu.architecture else "") for gpu in described.gpus)
    cores = described.usable_cores or described.cores
    parts = [
        described.cpu,
        cores and count(cores, "core"),
        described.memory and format_bytes(described.memory),
        *(name if number == 1 else f"{number} × {name}" for name, number in cards.items()),
        described.os,
    ]
    return ", ".join(str(part) for part in parts if part)


def hardware(described: Machine) -> str:
    return machine(described.model_copy(update={"memory": None, "os": None}))


def machines(own: Machine, results: Iterable[Result]) -> list[str]:
    """Those that measured, which in a cluster are not the record's own."""
    hosts = dict.fromkeys(
        f"{result.machine.host}: {machine(result.machine)}"
        for result in results
        if result.machine and result.machine.host
    )
    return list(hosts) or [machine(own)]


def source(described: Source) -> str | None:
    if described.commit is None:
        return None
    branch = f" on {described.branch}" if described.branch else ""
    branch += f", merged into {described.merge_base[:10]}" if described.merge and described.merge_base else ""
    return f"commit {described.commit[:10]}{branch}{' with uncommitted changes' if described.dirty else ''}"


def compiler(described: Compiler) -> str:
    version = (described.version or "").partition("-releases/")[0]  # a version may end in its branch
    return f"{described.name} {version}".strip()


def compilers(results: Iterable[Result]) -> str:
    return ", ".join(dict.fromkeys(compiler(result.compiler) for result in results if result.compiler))


def side(given: Settings, results: list[Result], origin: str | None = None) -> str:
    commits = dict.fromkeys(
        f"commit {result.build.commit[:10]}" for result in results if result.build and result.build.commit
    )
    builds = ", ".join(filter(None, [*commits, compilers(results)]))
    named = origin or settings(given) or "as it is here"
    return f"{named} ({builds})" if builds else named


def notices(sides: Mapping[str, Result]) -> list[str]:
    lines = []
    for name, result in sides.items():
        lines += [f"warning: {name and f'{name}: '}{warning}" for warning in result.warnings]
        lines += [f"note: {note}" for note in result.notes]
        if result.status == "unchecked":
            lines.append(f"note: unchecked, since {result.reason}")
        if result.known_failure and result.status not in RAN:
            lines.append(f"note: known failure: {result.known_failure}")
    return lines


def overall(rows: Iterable[Comparison]) -> Verdict:
    """A case's worst verdict. A secondary metric does not make it unsure."""
    verdicts = {row.verdict for row in rows if row.primary or row.verdict == "slower"}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), "broken")


def tally(cases: Counter[str]) -> str:
    counts = ", ".join(f"{number} {name}" for name, number in cases.items())
    return f"{count(cases.total(), 'case')}: {counts}".removesuffix(": ")


def spread_of(metric: Metric) -> str:
    share = spread(metric)
    return "" if share is None else f"±{share:.1%}" if share < 0.0995 else f"±{share:.0%}"


def value(metric: Metric) -> str:
    return format_value(metric.value, metric.unit)


def figures(result: Result) -> str:
    """Its main metrics, on one line."""
    main = [spec.name for spec in shown_in("column") if spec.name in result.metrics]
    names = main if result.compiler and main else list(result.metrics)[:5]
    return ", ".join(f"{name} {value(result.metrics[name])}" for name in names)


def settings(given: Settings) -> str:
    return " ".join(f"{key}={spell(setting)}" for key, setting in given.items())


def shell(*arguments: str) -> str:
    return shlex.join(arguments)


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.095 else f"{ratio:.2g}"


def speed_up(result: Result) -> str:
    if (gain := result.speed_up) is None:
        return ""
    bounds = "baseline" if result.baseline == result.case else f"{times(gain.low)}–{times(gain.high)}"
    return f"{times(gain.value)}× ({bounds})"


def kernel(change: KernelChange) -> str:
    return " → ".join(dict.fromkeys(filter(None, [change.base, change.head])))


def kernel_fate(change: KernelChange) -> str:
    if change.base is None or change.head is None:
        return "added" if change.head else "removed"
    return "only reordered" if change.reordered else ""


def kernel_times(change: KernelChange) -> str:
    seconds = (change.base_seconds, change.head_seconds)
    return " → ".join(format_seconds(time) if time else "0" for time in seconds) if any(seconds) else ""


def outcome(result: Result) -> str:
    """What follows the status in a line of progress."""
    if latency := result.metrics.get(LATENCY):
        return f"{format_value(latency.value, latency.unit)} {spread_of(latency)}"
    return counts(result) or result.reason or ""


def counts(result: Result) -> str:
    kernels, size, breaks = map(result.metrics.get, ("kernel_count", "code_size", "graph_breaks"))
    parts = [
        count(int(kernels.value), "kernel") if kernels else "",
        f"{format_bytes(size.value)} of code" if size else "",
        count(int(breaks.value), "graph break") if breaks else "",
    ]
    return ", ".join(filter(None, parts))


def compile_phases(result: Result) -> str:
    return ", ".join(
        f"{phase.name} {format_seconds(phase.seconds)}" for phase in result.compile_phases if phase.seconds
    )


def change(ratio: float) -> str:
    """Always a percentage. A fall to almost nothing gets more digits, and a huge rise fewer."""
    if ratio > _MOST_SHOWN:
        return f">{change(_MOST_SHOWN)}"
    return f"{ratio - 1:+,.{0 if ratio >= 10.9995 else 3 if 0 < ratio < 0.001 else 1}%}"


def interval(low: float, high: float) -> str:
    return f"{change(low)} to {change(high)}"


def duration(seconds: float) -> str:
    """Rough, as befits an estimate."""
    size, unit = (3600, "h") if seconds > 7200 else (60, "min") if seconds > 120 else (1, "s")
    return f"{max(float(f'{seconds / size:.2g}'), 1):.0f} {unit}"


def levels(sides: Sides, row: Comparison) -> list[str]:
    """The base's median, and the head's at the same moments. Its own median could contradict the paired change."""
    base, head = (result.metrics.get(row.metric) for result in sides.results.values())
    if base and head and row.ratio:
        return [value(base), format_value(base.value * row.ratio, head.unit)]
    return [value(metric) if metric else "" for metric in (base, head)]


def doubt(row: Comparison) -> str:
    more = f"; about {duration(row.more_seconds)} more would settle it" if row.more_seconds else ""
    more += ", but it never prolongs a run" if more and not row.primary else ""
    said = (
        [f"the sides give different outputs: {row.outputs_differ}"]
        if row.outputs_differ and (row.primary or row.verdict in ("slower", "faster"))
        else []
    )
    return "; ".join(said + ([f"{row.reason}{more}"] if row.reason else []))


def finding(row: Comparison) -> str:
    """What follows the verdict in one line."""
    figures = f"{change(row.ratio)} ({interval(row.low, row.high)})" if row.ratio and row.low and row.high else ""
    return " ".join(filter(None, [figures and f"{row.metric} {figures}", doubt(row)]))


def quantisation(result: Result) -> str:
    """What quantising cost, and whether it ran in integers."""
    if (own := result.quantisation) is None:
        return ""
    top = "next token" if own.kl_divergence is not None else "top class"
    parts = [
        own.form and f"quantised to {own.scheme} ({own.form})",
        own.loss is not None and f"quantising lost {own.loss:.2g}",
        own.kl_divergence is not None and f"KL divergence {own.kl_divergence:.2g}",
        own.top_agreement is not None and f"the {top} agrees in {own.top_agreement:.0%}",
        own.integer_share and f"{own.integer_share:.0%} of the products ran in integers",
        own.integer_share == 0 and "it dequantises and runs in float",
    ]
    return ", ".join(part for part in parts if part)


def autodiff(result: Result) -> str:
    """Who derived the gradients. The training workloads give every backend the same graph."""
    return f"gradients {_AUTODIFF[result.autodiff]}" if result.autodiff and "mode" in result.settings else ""


def compiles(result: Result) -> str:
    if STALL_TIME not in result.metrics:
        return ""
    names = [shape.name for shape in result.shapes if shape.compiled]
    where = f"at {', '.join(names)}" if len(names) < len(result.shapes) else "one for each shape"
    stall = value(result.metrics[STALL_TIME])
    return f"{count(len(names), 'compile')} for {len(result.shapes)} shapes ({where}) stalled the calls for {stall}"


def shape_cost(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}× the latency of a compile for it alone, timed apart"
