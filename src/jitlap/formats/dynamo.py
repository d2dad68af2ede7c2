"""The CSV files of PyTorch's dynamo benchmarks, for performance and for accuracy."""

from jitlap.formats.common.draft import DraftCase
from jitlap.formats.common.format import Format
from jitlap.record.metrics import COMPILE_TIME, PEAK_MEMORY, Better
from jitlap.text.tables import Table
from jitlap.worker.clock import LATENCY
from jitlap.worker.precisions import PRECISION_OF_DTYPE

_FIGURES: dict[str, tuple[str, str, Better]] = {
    "abs_latency": (LATENCY, "ms", "lower"),
    "speedup": ("speedup", "", "higher"),
    "compilation_latency": (COMPILE_TIME, "s", "lower"),
    "compression_ratio": ("compression_ratio", "", "higher"),
    "eager_peak_mem": ("eager_peak_memory", "GB", "lower"),
    "dynamo_peak_mem": (PEAK_MEMORY, "GB", "lower"),
    "calls_captured": ("calls_captured", "", "higher"),
}
_LABELS = ("", "dev", "name", "batch_size", "accuracy", "tag")
_BACKENDS = "inductor|aot_eager|eager|onnxrt|tvm|openvino|openxla|ipex|nvfuser"
_PRECISIONS = {"amp": "amp", **PRECISION_OF_DTYPE}
_VARIANTS = "training|inference|no_cudagraphs|cudagraphs|dynamic|max_autotune|cpp_wrapper|freezing|aot_inductor"


class Dynamo(Format):
    """PyTorch's dynamo benchmarks."""

    columns = ("dev", "name", "batch_size")

    @classmethod
    def is_header(cls, names: list[str]) -> bool:
        """Other files beside the results, such as NAME_compilation_metrics.csv, have the same labels."""
        return super().is_header(names) and not {"accuracy", "speedup", "abs_latency"}.isdisjoint(names)

    def read_table(self, table: Table) -> None:
        # Only the file's name says how the models were run.
        backend = next(iter(self.words_of_name(_BACKENDS)), "dynamo")
        words = self.words_of_name("|".join([*_PRECISIONS, "fp16|bf16"]))
        precision = "_".join(_PRECISIONS.get(word, word) for word in words)
        variant = "+".join(self.words_of_name(_VARIANTS))
        for row in table:
            self.place = table.place
            batch = table.number(row, "batch_size") or 0
            labels = {"batch": int(batch) if 0 < batch < 1e9 else None, "tag": row.get("tag"), "variant": variant}
            name = self.required(row, "name")
            case = self.case(name, backend=backend, device=row.get("dev"), precision=precision, **labels)
            self._read(case, row, table)

    def _read(self, case: DraftCase, row: dict[str, str], table: Table) -> None:
        if (verdict := row.get("accuracy", "").lower()) == "pass":
            self.mark(case, "ok")
        elif verdict == "eager_two_runs_differ":
            self.mark(case, "unchecked", f"its accuracy is {verdict}")
        elif verdict.startswith("eager_"):  # which is no fault of the compiler
            return self.mark(case, "unsupported", f"its accuracy is {verdict}")
        elif verdict and not verdict.startswith("pass"):
            return self.mark(case, "wrong" if verdict == "fail_accuracy" else "failed", f"its accuracy is {verdict}")
        elif verdict:
            self.mark(case, "unchecked", f"its accuracy is {verdict}")
        elif (said := row.get("speedup", "")).replace("_", "").isalpha():  # such as infra_error
            return self.mark(case, "failed", f"its speedup is {said}")
        elif not any(table.number(row, column) for column in ("speedup", "abs_latency")):
            return self.mark(case, "failed", "its row has no speedup and no latency")
        for column in row:
            if column in _LABELS:
                continue
            metric, unit, better = _FIGURES.get(column, (column, "", "lower"))
            value = table.number(row, column) if column in _FIGURES else self.extra(table, row, column)
            self.add(case, metric, (value or None) if unit else value, unit, better=better)  # 0 is not measured
        return None
