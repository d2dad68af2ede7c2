"""The wording of records, shared by every report."""

from collections import Counter
from collections.abc import Iterable, Mapping

from jitlap.analysis.timing import spread
from jitlap.record.ab import Comparison
from jitlap.record.case import Settings, spell
from jitlap.record.machine import Machine, Source
from jitlap.record.result import FAILURES, RAN, Compiler, Metric, Result
from jitlap.record.units import format_bytes, format_value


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


def source(described: Source) -> str | None:
    if described.commit is None:
        return None
    branch = f" on {described.branch}" if described.branch else ""
    return f"commit {described.commit[:10]}{branch}{' with uncommitted changes' if described.dirty else ''}"


def compiler(described: Compiler) -> str:
    version = (described.version or "(no version)").partition("-releases/")[0]  # OpenVINO appends its branch
    return f"{described.name} {version}"


def compilers(results: Iterable[Result]) -> str:
    return ", ".join(dict.fromkeys(compiler(result.compiler) for result in results if result.compiler))


def side(given: Settings, results: list[Result], origin: str | None = None) -> str:
    commits = dict.fromkeys(f"commit {one.build.commit[:10]}" for one in results if one.build and one.build.commit)
    found = ", ".join(filter(None, [*commits, compilers(results)]))
    settings = origin or " ".join(f"{key}={spell(value)}" for key, value in given.items()) or "as it is here"
    return f"{settings} ({found})" if found else settings


def notices(sides: Mapping[str, Result]) -> list[str]:
    found = []
    for name, result in sides.items():
        found += [f"warning: {name and f'{name}: '}{warning}" for warning in result.warnings]
        found += [f"note: {note}" for note in result.notes]
        found += [f"note: unchecked, since {result.reason}"] * (result.status == "unchecked")
        if result.known_failure and result.status not in RAN:
            found.append(f"note: known failure: {result.known_failure}")
    return found


def tally(cases: Counter[str]) -> str:
    return f"{count(cases.total(), 'case')}: {', '.join(f'{number} {name}' for name, number in cases.items())}"


def spread_of(metric: Metric) -> str:
    share = spread(metric)
    return "" if share is None else f"±{share:.1%}" if share < 0.0995 else f"±{share:.0%}"


def outcome(result: Result) -> str:
    """What follows the status in a line of progress."""
    if latency := result.metrics.get("latency"):
        return f"{format_value(latency.value, latency.unit)} {spread_of(latency)}"
    if kernels := result.metrics.get("kernel_count"):
        return f"{count(int(kernels.value), 'kernel')}, {format_bytes(result.metrics['code_size'].value)} of code"
    return result.reason or ""


def change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if ratio < 3 else f"{ratio:.3g}×"


def interval(low: float, high: float) -> str:
    return f"{change(low)} to {change(high)}"


def duration(seconds: float) -> str:
    """Rough, as befits an estimate."""
    size, unit = (3600, "h") if seconds > 7200 else (60, "min") if seconds > 120 else (1, "s")
    return f"{max(float(f'{seconds / size:.2g}'), 1):.0f} {unit}"


def doubt(row: Comparison) -> str:
    more = f"; about {duration(row.more_seconds)} more would settle it" if row.more_seconds else ""
    more += ", but it never prolongs a run" if more and not row.primary else ""
    return f"{row.reason}{more}" if row.reason else ""


def finding(row: Comparison) -> str:
    """What follows the verdict in one line."""
    figures = f"{change(row.ratio)} ({interval(row.low, row.high)})" if row.ratio and row.low and row.high else ""
    return " ".join(filter(None, [figures and f"{row.metric} {figures}", doubt(row)]))
