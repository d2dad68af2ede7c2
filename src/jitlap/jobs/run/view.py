"""A run as a table for the terminal, and as findings."""

import json
import shlex
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from jitlap.analysis import shapes
from jitlap.analysis.ranking import ranked
from jitlap.record.case import BASELINE, is_other_work, is_variant, spell
from jitlap.record.metrics import COMPILE_TIME, LATENCY_TAIL, costs, is_latency, shown_in
from jitlap.record.result import RAN, Metric, Result, Training
from jitlap.record.run import Run
from jitlap.record.streamed import StreamedRecord
from jitlap.record.units import format_value
from jitlap.report import words
from jitlap.report.imports import show_imported_run
from jitlap.report.layout import Cell, Remarks, show, show_columns, text
from jitlap.report.outline import CHANGED, CaseFinding, Outline, TableRow, level_of, word_of
from jitlap.worker.clock import LATENCY

_BARE = ("device", "precision")
_SHAPES_SHOWN = 10
_CURVE_WIDTH, _BARS = 20, "▁▂▃▄▅▆▇█"


def outline(run: Run, strict: bool) -> Outline:
    gains, findings = speed_ups(run), []
    for result in run.results:
        level, word = level_of(result, strict), word_of(result)
        latency, *others = (_figure(result.metrics, spec.name) for spec in shown_in("column"))
        again = None
        if run.arguments is not None and level in CHANGED:
            ref = ["--set", f"git={spell(result.settings['git'])}"] if "git" in result.settings else []
            again = shlex.join(["jitlap", "run", *run.arguments, *ref, "-k", f"^{result.case}$"])
        reason = result.reason
        if result.status in RAN and level == "fine":
            reason = "" if latency else words.figures(result)
        row = TableRow(word, [latency, gains.get(result.case, ""), *others], reason)
        said, notices = reason or words.outcome(result), words.notices({"": result})
        findings.append(
            CaseFinding(result.case, word, level, said, [row], result.seconds or 0, again, (), notices, result)
        )
    return Outline(run, strict, "run", findings, _figure_headings(run), [("compilers", words.compilers(run.results))])


def speed_ups(run: Run) -> dict[str, str]:
    """By name, for each case that has a rival."""
    results = [result for result in ranked(run.results) if result.speed_up]
    sizes = Counter(result.baseline for result in results)
    leaders = Counter(result.baseline for result in results if result.fastest)
    return {
        result.case: words.speed_up(result)
        + ("" if not result.fastest else " fastest" if leaders[result.baseline] == 1 else " tied fastest")
        for result in results
        if sizes[result.baseline] > 1
    }


def _figure_headings(run: Run) -> tuple[str, ...]:
    backends = {result.settings.get("backend") for result in ranked(run.results) if result.baseline == result.case}
    return "latency", f"vs {BASELINE}" if backends <= {BASELINE} else "speed-up", *(spec.heading for spec in costs())


def standings_of(run: Run) -> list[Any]:
    """For its page."""
    from jitlap.analysis.trends.standings import standings

    by_hardware: dict[str, list[Result]] = {}
    for result in run.results:
        by_hardware.setdefault(words.hardware(result.machine or run.machine), []).append(result)
    tables = (table for hardware, results in by_hardware.items() for table in standings(results, hardware))
    return [table for table in tables if len(table.backends) > 1 or table.curves]


def show_record(console: Console, run: Run, full: bool = False) -> None:
    if run.imported:
        show_imported_run(console, StreamedRecord(run))
        return
    shared = _shared_settings(run.results)
    for line in words.machines(run.machine, run.results):
        show(console, line)
    for line in (words.compilers(run.results), "; ".join(filter(None, [" ".join(shared), words.source(run.source)]))):
        if line:
            show(console, "", line)
    remarks, gains = Remarks(), speed_ups(run)
    if run.results:
        show(console)
        rows = list(_rows(run.results, gains, shared, remarks, full))
        latency, *others = _figure_headings(run)
        names = ("workload", "backend", "settings", "status", latency, "", *others, "error", "")
        blank = {index for index in range(len(names)) if not any(len(row) > index + 1 and row[index] for row in rows)}
        heading = [text("" if index in blank else name, "bold") for index, name in enumerate(names)]
        show_columns(console, [heading, *rows], right=(4, *range(7, len(names) - 1)))
    show(console)
    remarks.show(console, run.notes)
    if legend := _legend(run.results, bool(gains)):
        show(console, "", text(legend, "dim"))
    show(console, "", text(_summary(run), "bold"))


def _rows(
    results: list[Result], gains: dict[str, str], shared: list[str], remarks: Remarks, full: bool
) -> Iterator[list[Cell]]:
    hosts = {result.machine.host for result in results if result.machine}
    for result in results:
        notices = [*(f"warning: {warning}" for warning in result.warnings), *(f"note: {n}" for n in result.notes)]
        marks = remarks.marks(notices)
        reason = result.reason or ""
        if result.known_failure is not None and result.status not in RAN:
            reason = f"known failure ({result.known_failure}): {reason}"
        where = (
            [f"on {result.machine.host}"] if result.machine and result.machine.host and len(hosts - {None}) > 1 else []
        )
        start: list[Cell] = [
            result.work,
            str(result.settings.get("backend", "")),
            " ".join([*(word for word in _settings(result) if word not in shared), *where]),
            text(result.status, "yellow" if result.known_failure else words.status_style(result.status)),
        ]
        remark = " ".join(filter(None, [marks, reason]))
        if result.status == "compiled":
            compiled = {COMPILE_TIME: result.metrics[COMPILE_TIME]}
            yield [*start, *_columns(compiled, ""), "", " ".join(filter(None, [marks, words.outcome(result)]))]
            continue
        if "command" in result.settings or LATENCY not in result.metrics:
            yield from _command_rows(result, start, remark)
            for path in () if "command" in result.settings else result.artifacts:
                yield [text(f"  {path}", "dim")]
            yield from _details(result)
            continue
        error = result.accuracy.error if result.accuracy else None
        yield [
            *start,
            *_columns(result.metrics, "", gains.get(result.case, "")),
            "" if error is None else "0" if error == 0 else f"{error:.1e}",
            " ".join(filter(None, [_rates(result.metrics, ""), remark])),
        ]
        dearer = shapes.costs(result, results)
        for name in result.metrics:
            if is_latency(name) and (stage := name.rpartition(".")[0]):
                yield [
                    f"  {stage}",
                    "",
                    "",
                    "",
                    *_columns(result.metrics, f"{stage}."),
                    "",
                    ", ".join(filter(None, [_rates(result.metrics, f"{stage}."), words.shape_cost(dearer.get(stage))])),
                ]
        yield from _details(result)
        for line in filter(None, (words.compile_phases(result), words.counts(result)) if full else ()):
            yield [f"  {line}"]
        if result.output is not None:
            yield [text(f"  {json.dumps(result.output, ensure_ascii=False)}", "dim")]
        for path in result.artifacts:
            yield [text(f"  {path}", "dim")]


def _figure(metrics: dict[str, Metric], name: str) -> str:
    return words.value(metrics[name]) if name in metrics else ""


def _rates(metrics: dict[str, Metric], prefix: str) -> str:
    return ", ".join(filter(None, (_figure(metrics, prefix + spec.name) for spec in shown_in("rate"))))


def _details(result: Result) -> Iterator[list[Cell]]:
    lines = [
        words.quantisation(result),
        words.autodiff(result),
        words.compiles(result),
        _generated(result),
        _trained(result.training) if result.training else "",
        _on_device(result),
    ]
    if delegated := result.metrics.get("delegated_share"):
        lines.append(f"{delegated.value:.0%} of its ops were delegated")
    lines += [
        f"{failure.shape}: {failure.status}: {failure.reason}" for failure in result.failing_shapes[:_SHAPES_SHOWN]
    ]
    if rest := result.failing_shapes[_SHAPES_SHOWN:]:
        lines.append(f"and {', '.join(failure.shape for failure in rest)}")
    return ([f"  {line}"] for line in lines if line)


def _trained(training: Training) -> str:
    losses = [loss for loss in training.losses if loss is not None]
    if not losses:
        return ""
    size = -(-len(losses) // _CURVE_WIDTH)
    means = [statistics.fmean(losses[start : start + size]) for start in range(0, len(losses), size)]
    curve = "".join(_BARS[round((len(_BARS) - 1) * max(mean, 0) / (max(means) or 1))] for mean in means)
    said = f"loss {losses[0]:.3g} {curve} {losses[-1]:.3g} in {len(losses):,} steps"
    said += "" if training.test_accuracy is None else f", test accuracy {training.test_accuracy:.4g}%"
    return said + ("" if training.target is None else f" (target {training.target:g}%)")


def _on_device(result: Result) -> str:
    figures = [
        f"{spec.heading} {figure}" for spec in shown_in("device") if (figure := _figure(result.metrics, spec.name))
    ]
    return ", ".join([f"on {result.device.name}", *figures]) if result.device else ""


def _generated(result: Result) -> str:
    figures = {name: format_value(metric.value, metric.unit) for name, metric in result.metrics.items()}
    if "tokens_per_second" not in figures:
        return ""
    return (
        "first token in {time_to_first_token}, then {tokens_per_second} and {weight_bandwidth} of weights".format_map(
            figures
        )
    )


def _command_rows(result: Result, start: list[Cell], remark: str) -> Iterator[list[Cell]]:
    """The latency stands in its column, and each other metric in a row of its own."""
    figures: dict[str, list[Cell]] = {
        name: [format_value(metric.value, metric.unit), text(words.spread_of(metric), "dim")]
        for name, metric in result.metrics.items()
        if name != LATENCY_TAIL
    }
    yield [*start, *figures.pop(LATENCY, []), remark]
    for name, cells in figures.items():
        yield [f"  {name}", "", "", "", *cells, ""]


def _columns(metrics: dict[str, Metric], prefix: str, speed_up: str = "") -> list[Cell]:
    latency = metrics.get(prefix + LATENCY)
    spread = text(words.spread_of(latency), "dim") if latency else ""
    return [
        _figure(metrics, prefix + LATENCY),
        spread,
        speed_up,
        *(_figure(metrics, prefix + spec.name) for spec in costs()),
    ]


def _settings(result: Result) -> list[str]:
    settings = result.settings | ({"precision": result.quantisation.scheme} if result.quantisation else {})
    return [
        spell(value) if key in _BARE else f"{key}={spell(value)}"
        for key, value in sorted(settings.items(), key=lambda item: (item[0] not in _BARE, item[0]))
        if key not in ("workload", "backend") and is_variant(key) and not is_other_work(key)
    ]


def _shared_settings(results: list[Result]) -> list[str]:
    counts = Counter(word for result in results for word in _settings(result))
    return [word for word, number in counts.items() if number == len(results)]


def _legend(results: list[Result], is_ranked: bool) -> str:
    timed = [result for result in results if LATENCY in result.metrics]
    if not timed:
        return ""
    references = " or ".join(dict.fromkeys(result.accuracy.reference for result in timed if result.accuracy))
    generates = any("tokens_per_second" in result.metrics for result in timed)
    per_token = ", of one token for a language model" if generates else ""
    parts = [f"latency: median ± half the interquartile range{per_token}"]
    parts += [f"error: relative RMS against {references}"] if references else []
    parts += ["×: the speed-up when the machine was calmest, with its 95% interval"] if is_ranked else []
    return ". ".join(parts) + "."


def _summary(run: Run) -> str:
    def kind(result: Result) -> str:
        if result.known_failure is None or result.status == "unchecked":
            return result.status
        return "ok despite a known failure" if result.status == "ok" else "failed as known"

    counts = Counter(map(kind, run.results)) + Counter({"not run": len(run.pending)})
    return f"{words.tally(counts)}. Run {run.id}"
