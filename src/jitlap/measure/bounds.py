"""Holds a metric to its `min.` and `max.` settings."""

import math
from collections.abc import Iterator, Mapping

from jitlap.children.child import Fault
from jitlap.record.case import BOUNDS, Settings, Value, group
from jitlap.record.metrics import WARM_START, is_exact
from jitlap.record.result import Metric, Status
from jitlap.record.units import format_value
from jitlap.text import figures
from jitlap.worker.errors import suggest

_DOING = "checking the bounds"


def of(settings: Settings) -> Iterator[tuple[str, str, Value]]:
    """Each bound's kind, metric and value."""
    return ((kind, name, text) for kind in BOUNDS for name, text in group(settings, kind).items())


def need_more(settings: Settings) -> bool:
    """Whether a bound is on a metric that timing alone does not give."""
    return any(name == WARM_START or is_exact(name) for _, name, _ in of(settings))


def check_model(settings: Settings, metrics: Mapping[str, Metric]) -> None:
    for kind, name, text in of(settings):
        if name not in metrics:
            cause = f"{kind}.{name} cannot be checked, since this case has no {name}. {suggest(name, metrics)}"
            raise Fault("failed", cause, "check", _DOING, symptom=f"no {name}")
        check(kind, name, text, metrics[name], "failed", _DOING)


def check(kind: str, name: str, text: Value, metric: Metric, status: Status, doing: str, scale: float = 1) -> None:
    """A bound with no unit is multiplied by `scale`. `status` is that of a case beyond it."""
    bound, key = figures.parse(str(text)), f"{kind}.{name}"
    if bound.unit not in ("", metric.unit):
        cause = f"{key} is in {bound.unit}, but {name} is in {metric.unit or 'no unit'}"
        raise Fault("failed", cause, "check", doing, symptom=key)
    limit = bound.value if bound.unit else bound.printed * scale
    is_beyond = metric.value < limit if kind == "min" else metric.value > limit
    if is_beyond and not math.isclose(metric.value, limit):
        got, wanted = (format_value(value, metric.unit) for value in (metric.value, limit))
        cause = f"{name} is {got}, expected at {'least' if kind == 'min' else 'most'} {wanted}"
        raise Fault(status, cause, "check", doing, symptom=key)
