"""torch.compile with its default compiler."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config
from torch._inductor import codecache

from jitlap.backends.pytorch import inductor_wrapper
from jitlap.backends.pytorch.cuda_graphs import Replays
from jitlap.backends.pytorch.eager import Eager
from jitlap.worker.backend import Setup, as_flag, program_version
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import Failed, Unavailable, suggest
from jitlap.worker.kernels import Call, Event, Launch

# Each of PyTorch's timers includes the next.
_TIMERS = {
    "Dynamo": "_compile.compile_inner",
    "AOTAutograd": "OutputGraph.call_user_compiler",
    "Inductor": "compile_fx_inner",
    "building the kernels": "PyCodeCache.load_by_key_path",
}
_BREAKS = "the graph has breaks, so parts of the model run in eager mode. opt.fullgraph=true shows where"
_SKIPS = "Inductor did without CUDA graphs for some or all of the model. Its log says why"


class Inductor(Eager):
    """torch.compile with Inductor, weights frozen."""

    graph = "module"
    package = "torch"
    is_compiler = True
    oldest = "2.9"
    generates_code = True
    aliases = ("compile", "torch.compile")
    tuning_variables = ("TORCHINDUCTOR_*", "TORCHDYNAMO_*")
    passes = {"disable": "decomposition pre_grad_passes joint_graph_passes post_grad_passes"}
    switches = {
        "freezing": ("freezing", False),
        "layout_optimization": ("layout_optimization", False),
        "comprehensive_padding": ("comprehensive_padding", False),
        "vectorisation": ("cpp.simdlen", 1),
        "fusion": ("max_fusion_size", 1),
        "lowerings": ("disable", "lowerings"),
    }
    reproducer = "reproducer.txt"
    script_hooks = {"torch._inductor.graph": "jitlap.backends.pytorch.inductor_wrapper:hook_script"}

    def start(self) -> None:
        self._open_device()
        if self.setup.kind in ("cuda", "rocm") and importlib.util.find_spec("triton") is None:
            raise Unavailable("Inductor needs Triton on a GPU. Install PyTorch again, with its dependencies")
        self.c_compiler = cpp_compiler()
        # Importing Inductor has already set this variable, to a place in the scratch folder.
        if os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(self.setup.scratch)).startswith(str(self.setup.scratch)):
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.setup.cache / "inductor")
            _keep_headers(self.setup)
        else:
            self.warnings.append("TORCHINDUCTOR_CACHE_DIR is set, so the compile time may not be a cold one")
        # Freezing folds and packs the weights, as PyTorch recommends for inference on a CPU.
        self.options = {"freezing": True, "fullgraph": False, "dynamic": False, **self.options}
        self._arguments: dict[str, bool] = {}
        # At its limit of recompiles, Dynamo would otherwise go on in eager mode without a word.
        torch._dynamo.config.recompile_limit = 128
        torch._dynamo.config.fail_on_recompile_limit_hit = True
        self._files: dict[str, list[str]] = {}
        self._layers: dict[str, dict[str, str]] = {}
        if self.setup.captures:
            self._note_layers()

    def load(self, bundle: Bundle) -> None:
        if bundle.recipe.vary and "dynamic" not in self.setup.options:
            del self.options["dynamic"]  # PyTorch's default: an axis becomes dynamic once it has changed
        torch._dynamo.config.recompile_limit += len(bundle.recipe.shapes)
        torch._dynamo.config.accumulated_recompile_limit += len(bundle.recipe.shapes)
        is_shared = bundle.shares_weights and "dynamic" in self.options
        if (is_shared or bundle.is_for_training) and "freezing" not in self.setup.options:
            self.options["freezing"] = False  # each stage would pack a copy of its own, and training has none to pack
        add_quantised_ops(bundle, self.setup)
        super().load(bundle)
        if torch._inductor.config.triton.cudagraphs and self.setup.profiles:
            torch._inductor.config.triton.cudagraphs = False
            self.notes.append("it was profiled without CUDA graphs, which would hide its kernels")
        self._replays = Replays() if torch._inductor.config.triton.cudagraphs else None

    def apply(self, name: str, value: Any) -> None:
        config = torch._inductor.config
        if name in ("fullgraph", "dynamic"):
            self._arguments[name] = as_flag(name, value)
        elif name == "disable":
            _disable(str(value).split(","))
        elif name == "mode":
            for key, own in torch._inductor.list_mode_options(value).items():
                setattr(config, key, own)
        elif name in ("channels_last", "inference_mode") or name.startswith("backends."):
            super().apply(name, value)
        else:
            setattr(config, name, setting(name, value, "mode", "fullgraph", "dynamic"))

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        call = self._flat_call(stage, torch.compile(self.workload.stages[stage.name].module, **self._arguments))
        return self._replays.calling(call, stage, self.bundle.cache_inputs(stage)) if self._replays else call

    def autotunes(self) -> bool:
        return inductor_wrapper.autotunes(torch._inductor.config, self.setup.kind in ("cuda", "rocm"))

    def compile_phases(self) -> dict[str, float]:
        timers = torch._dynamo.utils.compilation_time_metrics
        totals = [sum(timers.get(name, ())) for name in _TIMERS.values()]
        return {phase: outer - inner for phase, outer, inner in zip(_TIMERS, totals, [*totals[1:], 0], strict=True)}

    def graph_breaks(self) -> int:
        return sum(torch._dynamo.utils.counters["graph_break"].values())

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        """Those of each module that a call runs, of which a graph with breaks has several."""
        modules = {module.__file__: module for module in codecache.PyCodeCache.modules}
        with torch.autograd.set_multithreading_enabled(False):
            self._files[stage.name] = inductor_wrapper.files_run(call, set(modules))
        if self._replays:  # a replayed graph runs no line of its module
            self._files[stage.name] = self._files[stage.name] or list(modules)
        launches: list[Launch] = []
        for file in self._files[stage.name]:
            own = inductor_wrapper.launches(Path(file).read_text("utf-8"), modules[file], self._layers.get(file))
            launches += [replace(launch, inputs=[index + len(launches) for index in launch.inputs]) for launch in own]
        return launches

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        with (clock := self._clock()).running(), inductor_wrapper.timing(set(self._files[stage.name]), clock.begin):
            call(count)
        return clock.events

    def optimised(self, stage: StageSpec) -> str:
        return "\n".join(Path(file).read_text("utf-8") for file in dict.fromkeys(self._files[stage.name]))

    def _note_layers(self) -> None:
        """Inductor knows a buffer's layer only while it compiles."""
        from torch._inductor.graph import GraphLowering

        original = GraphLowering.compile_to_module

        def compile_to_module(graph: Any) -> Any:
            module = original(graph)
            self._layers[module.__file__] = inductor_wrapper.layers_of(graph)
            return module

        GraphLowering.compile_to_module = compile_to_module

    def unpack(self, result: Any) -> Sequence[Any]:
        # The first result is the first moment at which a lazy compiler can say what it did.
        if not self.compilations():
            raise Failed("torch.compile captured no graph, so the calls would run in eager mode")
        counters = torch._dynamo.utils.counters
        for is_due, warning in ((counters["graph_break"], _BREAKS), (counters["inductor"]["cudagraph_skips"], _SKIPS)):
            if is_due and warning not in self.warnings:
                self.warnings.append(warning)
        return super().unpack(result)


def cpp_compiler() -> str:
    """Its version."""
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if (version := program_version(compiler)) is None:
        mend = "xcode-select --install" if sys.platform == "darwin" else "sudo apt-get install g++"
        raise Unavailable(f"Inductor needs the C++ compiler {compiler}. Install it with: {mend}")
    return version


def setting(name: str, value: Any, *others: str) -> Any:
    """An option's value, as Inductor's config takes it. `others` are the adapter's own options."""
    if name not in (known := torch._inductor.config.get_config_copy()):
        raise Failed(f"unknown option opt.{name}. {suggest(name, [*others, *known])}")
    is_flag = isinstance(known[name], bool) or (known[name] is None and str(value).lower() in ("true", "false"))
    return as_flag(name, value) if is_flag else value


def add_quantised_ops(bundle: Bundle, setup: Setup) -> None:
    """torchao has the passes that put oneDNN's integer kernels in the place of a float op between its roundings."""
    if bundle.rule == "int8" and setup.kind == "cpu":
        importlib.import_module("torchao.quantization.pt2e.quantizer.x86_inductor_quantizer")
    elif bundle.quantised:
        from torch._inductor.decomposition import select_decomp_table

        from jitlap.backends.pytorch.quantised_ops import BY_CHANNEL, PLAIN

        select_decomp_table()[BY_CHANNEL] = PLAIN[BY_CHANNEL]  # Inductor's own lowering fails without zero points


def _keep_headers(setup: Setup) -> None:
    """Precompiled headers ignore that variable, and a warm start would make them again."""
    if getattr(codecache, "_HEADER_DIR", "").startswith(str(setup.scratch)):
        codecache._HEADER_DIR = str(setup.cache / "inductor" / "precompiled_headers")


def _disable(subsystems: list[str]) -> None:
    """Turns off what PyTorch's own bisector would. Its caches do not know of that."""
    bisector: Any = importlib.import_module("torch._inductor.compiler_bisector")
    known = [
        own.name for some in bisector.BACKENDS.values() for own in some if isinstance(own, bisector.BisectSubsystem)
    ]
    if unknown := [name for name in subsystems if name not in known]:
        raise Failed(f"opt.disable has {unknown[0]!r}, which is no subsystem. {suggest(unknown[0], known)}")
    bisector.CompilerBisector.disable_subsystem = lambda _, subsystem, *__, **___: subsystem in subsystems
    torch._inductor.config.fx_graph_cache = False
    importlib.import_module("torch._functorch.config").enable_autograd_cache = False  # type: ignore[attr-defined]
