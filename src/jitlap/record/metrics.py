"""The metrics that jitlap measures, one entry each, and what it assumes about those of commands and imports."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from jitlap.worker.clock import LATENCY

Better = Literal["lower", "higher"]
Place = Literal["column", "rate", "device"]

DEFAULT_MARGIN = 0.02

LATENCY_TAIL = "latency_tail"
COMPILE_TIME = "compile_time"
PEAK_MEMORY = "peak_memory"
WARM_START = "warm_start"
COMPILES = "compiles"
STALL_TIME = "stall_time"
QUANTISATION_LOSS, TOP_AGREEMENT, KL_DIVERGENCE, INTEGER_SHARE = QUANTISATION = [
    f"quantisation.{name}" for name in ("loss", "top_agreement", "kl_divergence", "integer_share")
]


@dataclass(frozen=True)
class MetricSpec:
    """What is known of a metric. A stage's share of it is named `STAGE.NAME`, and has its unit and direction."""

    name: str
    unit: str
    better: Better = "lower"
    margin: float = 0
    """The least change that counts. A larger `--margin` raises it."""
    role: Literal["primary", "secondary", "on request", "recorded"] = "recorded"
    """In `ab` of a model, measuring goes on until a primary metric is decided. A secondary one is judged on the same
    pairs. One on request is primary if the user asks for it, and one that is only recorded gets no verdict."""
    place: Place | None = None
    """Where tables show it: in a column of its own, among the rates that end a row, or on the device's line."""
    heading: str = ""
    is_exact: bool = False
    """Whether it has no noise, so that one point shows a change. If it has no unit either, any change counts."""
    covers_stages: bool = False
    """Whether it and the latency together restate the stages' latencies, which then get no verdict."""


METRICS = {
    spec.name: spec
    for spec in (
        MetricSpec(LATENCY, "s", role="primary", place="column", heading="latency"),
        MetricSpec(LATENCY_TAIL, "s", margin=0.10, role="secondary"),
        MetricSpec(COMPILE_TIME, "s", margin=0.05, role="on request", place="column", heading="compile"),
        MetricSpec(WARM_START, "s", margin=0.05, place="column", heading="warm"),
        MetricSpec(PEAK_MEMORY, "B", margin=0.05, role="secondary", place="column", heading="memory"),
        MetricSpec("device_time", "s", role="secondary", place="device", heading="device time"),
        MetricSpec("device_memory", "B", margin=0.05, role="secondary", place="device", heading="device memory"),
        MetricSpec("time_to_first_token", "s", margin=0.05, role="secondary", covers_stages=True),
        MetricSpec("tokens_per_second", "tokens/s", "higher"),
        MetricSpec("weight_bandwidth", "B/s", "higher"),
        MetricSpec("flops", "FLOP/s", "higher", place="rate"),
        MetricSpec("bandwidth", "B/s", "higher", place="rate"),
        MetricSpec("joint_throughput", "1/s", "higher", place="rate"),
        MetricSpec("test_accuracy", "%", "higher"),
        MetricSpec(QUANTISATION_LOSS, ""),
        MetricSpec(TOP_AGREEMENT, "", "higher"),
        MetricSpec(KL_DIVERGENCE, ""),
        MetricSpec(INTEGER_SHARE, "", "higher", is_exact=True),
        MetricSpec("kernel_count", "", is_exact=True),
        MetricSpec("code_size", "B", is_exact=True),
        MetricSpec(COMPILES, "", is_exact=True),
        MetricSpec(STALL_TIME, "s", margin=0.05),
        MetricSpec("graph_breaks", "", is_exact=True),
        MetricSpec("delegated_share", "", "higher", is_exact=True),
    )
}

_HIGHER = re.compile(r"acc(uracy|$|_)|throughput|speed|score|flops|bandwidth|per_s|/s(ec)?$|[ftq]ps|rate$|top_?[15]")
_LOWER = re.compile(r"err|loss|miss|fail|drop|inacc")


def spec_of(name: str) -> MetricSpec:
    """The entry of a metric that jitlap measures, or of a stage's share of one."""
    return METRICS.get(name) or METRICS[name.rpartition(".")[2]]


def shown_in(place: Place) -> list[MetricSpec]:
    return [spec for spec in METRICS.values() if spec.place == place]


def costs() -> list[MetricSpec]:
    """The columns that follow the latency and the speed-up."""
    return [spec for spec in shown_in("column") if spec.name != LATENCY]


def is_latency(name: str) -> bool:
    """Whether it is the latency of a whole pass, of a stage, or of one of a command's cases."""
    return name.rpartition(".")[2] == LATENCY


def is_exact(name: str) -> bool:
    return name in METRICS and METRICS[name].is_exact


def is_compile_time(name: str) -> bool:
    return name.rpartition(".")[2] == COMPILE_TIME


def margin_of(name: str, margin: float) -> float:
    if is_exact(name) and not METRICS[name].unit:
        return 0
    return max(margin, METRICS[name].margin) if name in METRICS else margin


def better(name: str, unit: str) -> Better | None:
    """Which way a metric of a command or an import is better, as far as its unit and its name tell."""
    if unit in ("s", "B") or _LOWER.search(name.lower()):
        return "lower"
    if unit.endswith("/s") or _HIGHER.search(name.lower()):
        return "higher"
    return METRICS[name].better if name in METRICS and METRICS[name].unit == unit else None


def judged_of_model(measured: Collection[str], requested: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """The primary and the secondary metrics among those that both sides of a model's case have."""
    specs = [spec for spec in METRICS.values() if spec.name in measured]
    primary = [spec.name for spec in specs if spec.role == "primary" or spec.name in requested]
    secondary = [spec.name for spec in specs if spec.role == "secondary" and spec.name not in primary]
    if not any(spec.covers_stages for spec in specs):
        secondary += [name for name in measured if is_latency(name) and name != LATENCY]
    return primary, secondary
