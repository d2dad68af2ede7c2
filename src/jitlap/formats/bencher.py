"""Bencher's metric format: for each case, each measure's value."""

from typing import Any

from pydantic import RootModel

from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose

_UNITS = {"latency": "ns", "throughput": "ops/s", "file-size": "B", "build-time": "s"}


class _Measure(Loose):
    value: float


class Bencher(Format):
    """Bencher's JSON."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        cases = list(data.values()) if isinstance(data, dict) else []
        measures = [measure for case in cases for measure in (case.values() if isinstance(case, dict) else [None])]
        keys = [set(measure) if isinstance(measure, dict) else set() for measure in measures]
        return bool(keys) and all({"value"} <= names <= {"value", "lower_value", "upper_value"} for names in keys)

    def read_json(self, data: Any) -> None:
        for name, measures in RootModel[dict[str, dict[str, _Measure]]].model_validate(data).root.items():
            for metric, measure in measures.items():
                self.add_summary(self.case(name), metric.lower(), measure.value, _UNITS.get(metric.lower(), ""))
