"""A record on its way to JSON, with its long lists of samples still packed."""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt
import pydantic_core

from jitlap.record.job import JobRecord, record_of

SampleArrays = list[npt.NDArray[np.float64]]
"""A metric's samples, with an array for each process. A large log has millions, too many for Python's own floats."""

_AT_ONCE = 1 << 16
_SAMPLES = re.compile(rb'"samples":\[\[([^"]*?)\]\]')


@dataclass(frozen=True)
class StreamedRecord:
    record: JobRecord
    packed: Mapping[tuple[int, str], SampleArrays] = field(
        default_factory=dict
    )  # by the result's position and the metric

    @classmethod
    def parse(cls, place: object, text: bytes) -> "StreamedRecord":
        """Of a run. While its JSON is parsed, the samples of each metric are only their number among the lists."""
        lists: list[SampleArrays] = []

        def pack(match: re.Match[bytes]) -> bytes:
            lists.append([np.fromstring(part, sep=",") for part in match[1].split(b"],[")])
            return b'"samples":[[%d]]' % (len(lists) - 1)

        record, packed = record_of(place, pydantic_core.from_json(_SAMPLES.sub(pack, text))), {}
        for position, result in enumerate(record.all_results()):
            for name, metric in result.metrics.items():
                if metric.samples:
                    packed[position, name], metric.samples = lists[int(metric.samples[0][0])], []
        return cls(record, packed)

    def json(self) -> Iterator[bytes]:
        if not self.packed:
            yield self.record.model_dump_json().encode()
            return
        data, mark = self.record.model_dump(mode="json"), secrets.token_hex(16)
        for index, (position, metric) in enumerate(self.packed):
            data["results"][position]["metrics"][metric]["samples"] = f"{mark}{index}"
        samples = list(self.packed.values())
        for index, part in enumerate(re.split(f'"{mark}([0-9]+)"'.encode(), pydantic_core.to_json(data))):
            yield from _lists(samples[int(part)]) if index % 2 else [part]

    def samples(self, position: int, metric: str) -> npt.NDArray[np.float64]:
        """Those of all processes in a row, or else the metric's value."""
        own = self.record.all_results()[position].metrics[metric]
        parts = [np.asarray(part) for part in self.packed.get((position, metric), own.samples) if len(part)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.array([own.value])])

    def whole(self) -> JobRecord:
        return type(self.record).model_validate_json(b"".join(self.json())) if self.packed else self.record


def _lists(samples: SampleArrays) -> Iterator[bytes]:
    for index, process in enumerate(samples):
        yield b"],[" if index else b"[["
        for start in range(0, len(process), _AT_ONCE):
            yield (b"," if start else b"") + pydantic_core.to_json(process[start : start + _AT_ONCE].tolist())[1:-1]
    yield b"]]"
