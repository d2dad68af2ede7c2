"""optimum-benchmark's benchmark.json, and benchmark_report.json, which is its report alone."""

from typing import Any

from jitlap.formats.common import loose
from jitlap.formats.common.draft import DraftCase
from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose, Number
from jitlap.record.machine import Gpu, Machine
from jitlap.record.metrics import PEAK_MEMORY
from jitlap.worker.clock import LATENCY
from jitlap.worker.precisions import PRECISION_OF_DTYPE

_MAIN = ("forward", "call", "generate", "decode", "per_token", "prefill", "train", "overall")
_MEMORIES = {"max_ram": PEAK_MEMORY, "max_allocated": "device_memory"}


class _Figures(Loose):
    unit: str | None = None
    values: list[float] | None = None
    value: Number = None
    p50: Number = None
    mean: Number = None
    total: Number = None


class _Section(Loose):
    latency: _Figures | None = None
    throughput: _Figures | None = None
    memory: _Figures | None = None
    energy: _Figures | None = None
    efficiency: _Figures | None = None


class _Backend(Loose):
    name: str | None = None
    model: str | None = None
    device: str | None = None
    torch_dtype: str | None = None
    torch_compile: bool | None = None
    quantization_scheme: str | None = None
    intra_op_num_threads: int | None = None


class _Scenario(Loose):
    input_shapes: dict[str, Any] = {}


class _Environment(Loose):
    cpu: str | None = None
    cpu_count: int | None = None
    machine: str | None = None
    platform: str | None = None
    gpu: list[str] | str | None = None


class _Config(Loose):
    name: str | None = None
    backend: _Backend = _Backend()
    scenario: _Scenario = _Scenario()
    environment: _Environment = _Environment()


class _File(Loose):
    config: _Config = _Config()
    report: dict[str, _Section | None]


class Optimum(Format):
    """optimum-benchmark's JSON."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        report = _nested(data)["report"] if isinstance(data, dict) else None
        sections = report.values() if isinstance(report, dict) else ()
        # A config's scenario has these keys too, as true or false.
        keys = ("latency", "memory")
        return any(
            isinstance(section, dict) and all(isinstance(section.get(key, 0), dict | None) for key in keys)
            for section in sections
        )

    def read_json(self, data: Any) -> None:
        file = _File.model_validate(nested := _nested(data))
        self.covers = ["benchmark_report.json", "benchmark_config.json"] if "config" in nested else []
        case, sections = self._case(file.config), {name: section for name, section in file.report.items() if section}
        main = next((name for name in _MAIN if name in sections and sections[name].latency), None)
        for name, section in sections.items():
            self._add(case, "" if name == main else f"{name}.", section)
        if not len(self.run):
            self.mark(case, "failed", "its report is empty")

    def _case(self, config: _Config) -> DraftCase:
        backend, host, shapes = config.backend, config.environment, config.scenario.input_shapes
        gpus = [Gpu(vendor="", name=name) for name in ([host.gpu] if isinstance(host.gpu, str) else host.gpu or [])]
        cpu = host.cpu and host.cpu.strip()
        self.run.machine = Machine(
            cpu=cpu, logical_cores=host.cpu_count, architecture=host.machine, os=host.platform, gpus=gpus
        )
        if not (backend.model or self.hints.name):
            self.note_flag("a report alone does not say which model it is. Import benchmark.json, or give --name")
        batch, length = (
            size if isinstance(size := shapes.get(key), int) else None for key in ("batch_size", "sequence_length")
        )
        return self.case(
            backend.model or self.hints.name or "model",
            backend=backend.name,
            device=backend.device,
            precision=PRECISION_OF_DTYPE.get(backend.torch_dtype or "", backend.torch_dtype),
            threads=backend.intra_op_num_threads,
            batch=batch,
            seq=length,
            compiled=backend.torch_compile or None,
            quantization=backend.quantization_scheme,
            variant=config.name,
        )

    def _add(self, case: DraftCase, prefix: str, section: _Section) -> None:
        if latency := section.latency:
            self.settle(case, LATENCY, unit := latency.unit or "s", None)
            if latency.values:
                self.add_all(case, prefix + LATENCY, latency.values, unit)
            else:
                self.add_summary(case, prefix + LATENCY, latency.p50 or latency.mean or (None if prefix else 0), unit)
        for name, figures in (("throughput", section.throughput), ("efficiency", section.efficiency)):
            if figures:
                self.add_summary(case, prefix + name, figures.value, figures.unit or "", better="higher")
        if section.energy:
            self.add_summary(case, f"{prefix}energy", section.energy.total, section.energy.unit or "", better="lower")
        if memory := section.memory:
            for name, value in (memory.model_extra or {}).items():
                self.add_summary(case, prefix + _MEMORIES.get(name, name), loose.number(value), memory.unit or "MB")


def _nested(data: dict[str, Any]) -> dict[str, Any]:
    """A file saved with flat=True has keys such as report.forward.latency.mean."""
    nested: dict[str, Any] = {}
    for key, value in data.items():
        *path, last = key.split(".", 4)
        place = nested
        for part in path:
            if not isinstance(place.get(part), dict):
                place[part] = {}
            place = place[part]
        place[last] = value
    return nested if "report" in nested else {"report": nested}
