"""Inductor, ahead of time."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch._inductor

from jitlap.backends.aotinductor import capture
from jitlap.backends.pytorch import inductor, inductor_wrapper
from jitlap.backends.pytorch.pt2_backend import Pt2Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.kernels import Call, Event, Launch

_CPU = "cpu"  # its kernels and packed weights are for the CPU that compiled them, which a pack must know


class AotInductor(Pt2Backend):
    """AOTInductor's package, weights frozen, called through its own loader."""

    graph = "pt2"
    package = "torch"
    oldest = "2.9"
    forks = True
    sets_threads = True
    packs = True
    aliases = ("aoti", "aot_inductor")
    distributions = {"torch": "torch"}
    tuning_variables = ("TORCHINDUCTOR_*", "AOT_INDUCTOR_*", "AOTINDUCTOR_*")
    switches = {
        "freezing": ("freezing", False),
        "layout_optimization": ("layout_optimization", False),
        "vectorisation": ("cpp.simdlen", 1),
        "fusion": ("max_fusion_size", 1),
    }
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self.settle_tf32()
        if self.setup.packed_by is None:
            self.c_compiler = inductor.cpp_compiler()
        self.options = {"freezing": True, **self.options}
        self._configs = {name: inductor.setting(name, value) for name, value in self.native_options.items()}
        self.options[_CPU] = "host"
        self._loaders: dict[Path, Any] = {}
        self._profiled: dict[str, Any] = {}

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        if self.setup.packed_by is None:
            inductor.add_quantised_ops(bundle, self.setup)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        if (package := self._package(stage)) not in self._loaders:
            self._loaders[package] = self._loader(stage, package, self._configs)
        run = self._loaders[package].boxed_run
        return lambda *inputs: run(list(inputs))

    def _package(self, stage: StageSpec) -> Path:
        return self.setup.cache / self.graph_path(stage).name

    def graph_path(self, stage: StageSpec) -> Path:
        return self.bundle.dynamic_path(self.graph, stage)

    def _loader(self, stage: StageSpec, package: Path, configs: dict[str, Any]) -> Any:
        if not package.exists():
            program, partial = self.program(stage), self.setup.scratch / f"partial-{package.name}"
            with self.phase("compiling"):
                torch._inductor.aoti_compile_and_package(
                    program, package_path=str(partial), inductor_configs=dict(configs)
                )
            shutil.move(partial, package)
        with self.phase("loading the package"):
            return torch._inductor.aoti_load_package(str(package)).loader

    def autotunes(self) -> bool:
        with torch._inductor.config.patch(self._configs):
            return inductor_wrapper.autotunes(torch._inductor.config)

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return capture.launches(self._package(stage))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        """Only a package that was compiled for it tells its kernels' times."""
        if stage.name not in self._profiled:
            package, configs = self.setup.scratch / f"profiled-{stage.name}.pt2", {"cpp.enable_kernel_profile": True}
            self._profiled[stage.name] = self._loader(stage, package, self._configs | configs)
            self._profiled[stage.name].run(list(call.inputs))
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            for _ in range(count):
                self._profiled[stage.name].run(list(call.inputs))
        return capture.events(profiler.events())
