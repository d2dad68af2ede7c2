"""What it costs to meet a shape with a program for many."""

from collections.abc import Sequence

from jitlap.record.case import Settings, is_variant
from jitlap.record.result import Result
from jitlap.worker.clock import LATENCY


def costs(result: Result, others: Sequence[Result]) -> dict[str, float]:
    """By name, a shape's latency over that of the case that differs only in having been compiled for it alone."""
    ratios = {}
    for shape in result.shapes:
        fixed = {key: value for key, value in _work(result.settings).items() if not key.startswith("vary.")}
        fixed |= {f"param.{name}": size for name, size in shape.params.items()}
        alone = (
            own
            for own in others
            if own.status == "ok" and own.machine == result.machine and _work(own.settings) == fixed
        )
        if (
            (latency := result.metrics.get(f"{shape.name}.{LATENCY}"))
            and (other := next(alone, None))
            and LATENCY in other.metrics
        ):
            ratios[shape.name] = latency.value / other.metrics[LATENCY].value
    return ratios


def _work(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if is_variant(key) or key.startswith("param.")}
