"""tinygrad's onnx_inference_speed.csv: a row for each model, and a column of milliseconds for each runner."""

import re

from jitlap.formats.common.format import Format
from jitlap.text.tables import Table
from jitlap.worker.clock import LATENCY

_RUNNER = re.compile(r"(tinygrad|torch|onnxruntime|onnx2torch)_\w+|\w+_jit(less)?")


class TinygradOnnx(Format):
    """tinygrad's onnx_inference_speed.csv."""

    @classmethod
    def is_header(cls, names: list[str]) -> bool:
        return "model" in names and any(map(_RUNNER.fullmatch, names))

    def read_table(self, table: Table) -> None:
        runners = [name for name in table.header.names if name not in ("", "model")]
        for row in table:
            self.place = table.place
            for runner in dict.fromkeys([*runners, *(name for name in row if name not in ("", "model"))]):
                case = self.case(self.required(row, "model"), backend=runner)
                if (time := table.number(row, runner)) is None:
                    self.mark(case, "failed", "its cell is empty")
                self.add(case, LATENCY, time, "ms")
