"""ExecuTorch, with XNNPACK."""

import importlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from jitlap.backends.executorch import capture
from jitlap.backends.pytorch.pt2_backend import Pt2Backend
from jitlap.worker.backend import as_flag
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.kernels import Call, Event, Launch


class ExecuTorch(Pt2Backend):
    """ExecuTorch's runtime, with all that XNNPACK takes delegated to it."""

    graph = "pt2"
    package = "executorch.runtime"
    oldest = "1.4"
    generates_code = False
    sets_threads = True
    aliases = ("et", "xnnpack")
    distributions = {"executorch": "executorch"}
    switches = {"XNNPACK": ("xnnpack", False)}
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self.settle_tf32()
        for name in self.native_options.keys() - {"xnnpack"}:
            raise Failed(f"unknown option opt.{name}. {suggest(name, ['xnnpack'])}")
        self.options["xnnpack"] = as_flag("xnnpack", self.options.get("xnnpack", True))
        portable_lib._unsafe_reset_threadpool(self.setup.threads)
        self._lowered: dict[str, capture.Lowered] = {}
        self._loaded: list[Any] = []  # a method does not keep its program alive

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        if bundle.quantised:
            importlib.import_module("executorch.kernels.quantized")  # for the roundings outside XNNPACK

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        if self.setup.captures or not self._file(stage).exists():
            self._lower(stage)
        with self.phase("loading the program"):
            self._loaded.append(program := Runtime.get().load_program(self._file(stage)))
            execute = program.load_method("forward").execute
        return lambda *inputs: execute(inputs)

    def _file(self, stage: StageSpec) -> Path:
        return self.setup.cache / f"{stage.name}.pte"

    def _lower(self, stage: StageSpec) -> capture.Lowered:
        program, partitioners = self.program(stage), [XnnpackPartitioner()] if self.options["xnnpack"] else []
        if self.bundle.quantised:
            from jitlap.backends.executorch.quantised import for_xnnpack

            program = for_xnnpack(program)
        with self.phase("lowering"):
            config = EdgeCompileConfig(_check_ir_validity=False)
            lowered = to_edge_transform_and_lower(
                program, partitioner=partitioners, compile_config=config
            ).to_executorch()
            _require_kernels(lowered)
            with (partial := self.setup.scratch / "partial.pte").open("wb") as file:
                lowered.write_to_file(file)
        if not self._file(stage).exists():
            shutil.move(partial, self._file(stage))
        self._lowered[stage.name] = capture.Lowered(lowered)
        return self._lowered[stage.name]

    def _inspected(self, stage: StageSpec) -> capture.Lowered:
        return self._lowered.get(stage.name) or self._lower(stage)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return self._inspected(stage).launches

    def products(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return self._inspected(stage).ops

    def delegated_share(self) -> float:
        stages = list(map(self._inspected, self.bundle.stages))
        return sum(own.delegated for own in stages) / max(sum(len(own.ops) for own in stages), 1)

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        raise Unsupported("ExecuTorch's wheels are built without its event tracer, so they have no profiler")


def _require_kernels(lowered: Any) -> None:
    """The runtime itself would give only a number."""
    plan, known = lowered.executorch_program.execution_plan[0], Runtime.get().operator_registry.operator_names
    if missing := {".".join(filter(None, (op.name, op.overload))) for op in plan.operators} - known:
        raise Unsupported(f"ExecuTorch's runtime has no kernel for {', '.join(sorted(missing))}")
