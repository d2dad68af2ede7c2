"""The requests that a worker answers, in the order that the runner makes them."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter, perf_counter_ns, process_time
from typing import Any

from jitlap.worker import clock, crowding, memoising, products, resources, sampling, versions
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import Bundle
from jitlap.worker.device_times import device_times
from jitlap.worker.errors import Failed, Unavailable, Unsupported
from jitlap.worker.forking import Forking, MappedPages
from jitlap.worker.inspection import Inspection
from jitlap.worker.kernels import Call, Launch
from jitlap.worker.messages import (
    Captured,
    Compiled,
    CompilerMessage,
    Graphs,
    ProfiledTurn,
    Report,
    SetupMessage,
    Started,
    Turn,
    Wanted,
)
from jitlap.worker.outputs import Saver
from jitlap.worker.program import program_for
from jitlap.worker.protocol import Announce
from jitlap.worker.sources import import_object, importing

_SAMPLING_S = 0.00037  # no divisor of the intervals at which runtimes poll


class Session(Forking):
    def __init__(self, announce: Announce) -> None:
        self._tell, self._is_inspecting = announce, False
        self._adapter_class: type[Backend] | None = None
        self._cpus: list[int] | None = None
        self._peaks: dict[str, int] = {}

    def _announce(self, phase: str, doing: str) -> None:
        self._is_inspecting = phase == "capture" or doing == "profiling"
        self._tell(phase, doing)

    def preload(self, target: str) -> None:
        self._adapter(target)
        self._pages = MappedPages()

    def reword(self, error: BaseException) -> BaseException:
        return versions.as_mismatch(error, self._adapter_class, self._is_inspecting)

    def fork(self, scratch: str) -> int:
        if not (pid := super().fork(scratch)):
            self._pages.touch()
        return pid

    def wants(self, backend: str, setup: SetupMessage) -> Wanted:
        """In place of `open`, with no need of the device."""
        adapter = self._adapter(backend)
        return _wanted(adapter, adapter.variant_for(_settings(setup)))

    def _adapter(self, backend: str) -> type[Backend]:
        self._announce("start", "starting the compiler")
        with importing():
            adapter = import_object(backend)
        if not (isinstance(adapter, type) and issubclass(adapter, Backend)):
            raise Failed(f"{backend} is not a subclass of jitlap.Backend")
        self._adapter_class = adapter
        return adapter

    def open(self, backend: str, setup: SetupMessage, able: str = "another") -> Started:
        """Imports and starts the compiler. `able` names the backends that take this setup's target and shard."""
        adapter = self._adapter(backend)
        settings = _settings(setup)
        kind = settings.kind
        if settings.target and not adapter.has_targets:
            raise Unsupported(f"this backend compiles only for the device that it runs on. {able} can take a target")
        if settings.target and kind == "cpu":
            raise Unsupported(
                f"code for {settings.target} cannot run on {settings.device}. Remove device to only compile"
            )
        if (kind and kind not in adapter.devices) or (kind == "cpu" and settings.indices.start > 0):
            raise Unavailable(
                f"this backend does not run on {settings.device}. Set device to one of: {', '.join(adapter.devices)}"
            )
        if settings.shard > 1 and not adapter.shards:
            raise Unsupported(f"this backend runs on one device. {able} can take shard")
        versions.refuse_older(adapter.package, adapter.oldest)
        if not adapter.sets_threads:
            self._cpus = resources.confine(settings.threads)
        self._backend = adapter(settings)
        device = self._backend.describe_device()
        if settings.packed_by and (version := versions.imported(self._backend.package)) not in (
            None,
            settings.packed_by,
        ):
            raise Unavailable(
                f"the pack was compiled by version {settings.packed_by}, and the runtime here is {version}. "
                "Install that version, or pack it again"
            )
        return {
            "wanted": _wanted(adapter, self._backend.variant),
            "is_compiler": adapter.is_compiler,
            "compiler": self._compiler(),
            "device": asdict(device) if device else None,
            "pid": os.getpid(),
        }

    def compile(self, bundle: str, outputs: str) -> Compiled:
        """Compiles each stage and, on a device, runs the first pass, whose outputs go to the folder `outputs`."""
        self._announce("build", "building the model in the worker")
        contents = Bundle.read(Path(bundle)).for_graph(self._backend.graph)
        self._peaks["importing the compiler"] = resources.peak_memory()
        self._backend.load(contents)
        self._peaks["loading the model"] = resources.peak_memory()
        self._announce("compile", "compiling")
        self.program = program_for(contents, self._backend)
        counts = None
        if self._backend.setup.device and not self.program.compiles_on_request:
            self._announce("compile", "compiling or running the first call")
            counts = self._save_outputs(contents, Path(outputs))
        self._peaks["compiling and the first call"] = resources.peak_memory()
        return {
            "outputs": counts,
            "phases": self.program.compile_phases(),
            "compile_ns": self.program.compile_ns(),
            "compiler": self._compiler(),
            "autotunes": self._backend.autotunes(),
            "notes": self._backend.notes,
            "unchecked": self._backend.unchecked,
        }

    def warm_up(self, limit_s: float, known_s: float) -> dict[str, float]:
        """Gives the seconds that a pass, and what is timed apart from it, had come to, and the cores kept busy."""
        self._announce("run", "running the warm-up calls")
        gc.freeze()  # spares the timed calls a sweep through all that compiling left on the heap
        apart = self.program.time_apart(2)  # a JIT may trace on its second call and replay from the third
        warm = clock.warm_up(self.program.block, limit_s, known_s)
        threads = self._backend.setup.threads
        if exceeds(warm.busy_cores, threads) and self._cpus is None and (cpus := resources.confine(threads)):
            self._cpus = cpus
            self._backend.warnings.append(
                f"the compiler kept {warm.busy_cores:.1f} cores busy despite threads={threads}, "
                "so the worker was confined by CPU affinity"
            )
            again = clock.warm_up(self.program.block, limit_s)
            warm = replace(again, passes=warm.passes + again.passes)
        self._warm, self._compilations = warm, self._backend.compilations()
        self._dropped, self._wall_s, self._cpu_s = 0, 0.0, 0.0
        self._announce("run", "running the timed calls")
        seconds = {series: times[-1] / 1e9 for series, times in apart.items()}
        return seconds | {clock.LATENCY: warm.pass_s, clock.BUSY_CORES: warm.busy_cores}

    def measure(self, budget_s: float) -> clock.Samples:
        """Times passes until the budget is spent."""
        with self._accounting():
            samples, self._dropped = clock.measure(self.program.block, budget_s, self._warm.pass_s)
        return samples

    def time_apart(self, untimed: int, count: int) -> clock.Samples:
        with self._accounting():
            self.program.time_apart(untimed)
            return self.program.time_apart(count)

    def block(self, untimed: int, passes: int, cpu: int | None = None, probes: bool = False) -> Turn:
        """Takes one turn, starting on that CPU."""
        resources.move_to(cpu)
        with self._accounting():
            delay = resources.Delay()
            first = self.program.block(untimed)[clock.LATENCY]
            queued, start = resources.queued_ns(), perf_counter_ns()
            samples = self.program.block(passes)
            elapsed = perf_counter_ns() - start
            wait = max(resources.queued_ns() - queued, 0) / elapsed
        turn = Turn(
            samples=samples, untimed=first, wait=wait, delay=delay.ns(), cpu=resources.current_cpu(), probe=None
        )
        if probes:  # here, since a virtual CPU that has been idle may wake on another core
            turn["probe"] = crowding.probe()
        return turn

    def kernels(self) -> Captured:
        self._announce("capture", "capturing the kernels")
        call_of = self.program.lone_call if self._backend.setup.device else lambda _: Call(lambda: None, [])
        self._inspection = Inspection(self._backend, self._backend.bundle, call_of)
        launches = self._inspection.collection
        return {"kernels": launches.kernels, "nodes": launches.nodes, "autotunes": self._backend.autotunes()}

    def profile(self, seconds: float, most_passes: int) -> ProfiledTurn:
        """Times some passes, and then profiles as many."""
        self._announce("run", "profiling")
        passes = max(1, min(round(seconds / self._warm.pass_s), most_passes))
        turn, passes = self.program.time_for_profile(self.block, passes)
        return {"turn": turn, "events": self._inspection.events(passes)}

    def sample_host(self, seconds: float) -> dict[str, float]:
        """The share of the passes' time that goes to each Python function."""
        with sampling.sampled(sampling.host_function, _SAMPLING_S) as spent:
            self.program.block(max(1, round(seconds / self._warm.pass_s)))
        whole = sum(spent.values())
        return {name: own / whole for name, own in spent.items()}

    def tally(self) -> dict[str, float]:
        """The exact metrics. Asked last, so that it touches no other figure."""
        self._announce("capture", "counting the kernels")
        backend = self._backend
        told = {"graph_breaks": backend.graph_breaks(), "delegated_share": backend.delegated_share()}
        counts = {name: value for name, value in told.items() if value is not None}
        with contextlib.suppress(Unsupported):
            stages = [] if backend.autotunes() else self.program.timed_calls()
            tallies = [(calls, *backend.tally(stage, self.program.lone_call(stage))) for stage, calls in stages]
            if launches := sum(calls * count for calls, count, _ in tallies):
                counts["kernel_count"] = launches
            if backend.generates_code and (size := sum(size for *_, size in tallies)):
                counts["code_size"] = size
        return counts

    def integer_share(self) -> float | None:
        self._announce("capture", "looking for integer kernels")
        stages, launches = self.program.timed_calls(), list[Launch]()
        with contextlib.suppress(Unsupported):
            for stage, calls in stages:
                launches += calls * list(self._backend.products(stage, self.program.lone_call(stage)))
        return products.integer_share(launches)

    def fill_cache(self) -> None:
        self._announce("compile", "filling the compiler's cache")
        self._backend.fill_cache()

    def graphs(self) -> Graphs:
        self._announce("capture", "capturing the graphs")
        return self._inspection.graphs()

    def warnings(self) -> list[str]:
        return self._backend.warnings

    def report(self) -> Report:
        peaks = self._peaks | {"the timed calls": (peak := resources.peak_memory())}
        rises = (after - before for before, after in itertools.pairwise([0, *peaks.values()]))
        return {
            "warm_up_calls": self._warm.passes + self._dropped,
            "steady": self._warm.steady,
            "wall_s": self._wall_s,
            "cpu_s": self._cpu_s,
            "cpus": self._cpus,
            "recompiles": self._backend.compilations() - self._compilations,
            "peak_memory": peak,
            "memory_phases": dict(zip(peaks, rises, strict=True)),
            "device_memory": self._backend.device_memory(),
            "warnings": self._backend.warnings,
            "notes": self._backend.notes,
        }

    def device_times(self, count: int) -> dict[str, list[float]]:
        return device_times(self.program, self._backend, count)

    @contextlib.contextmanager
    def _accounting(self) -> Iterator[None]:
        start, cpu_start = perf_counter(), process_time()
        yield
        self._wall_s += perf_counter() - start
        self._cpu_s += process_time() - cpu_start

    def check(self, outputs: str, held_out: bool) -> list[int]:
        """Saves a pass in the folder `outputs`, and gives the number of outputs of each call."""
        self._announce("run", f"running the check {'on held-out inputs' if held_out else 'after the timed calls'}")
        bundle = self._backend.bundle
        return self._save_outputs(bundle.on_held_out() if held_out else bundle, Path(outputs))

    def unremembered(self, timed: dict[str, float]) -> clock.Samples | None:
        """Right after the last check. If the timed calls were answered from memory, the times of calls that cannot
        be. `timed` has the median nanoseconds of each series."""
        self._announce("run", "timing calls on inputs that it has not seen")
        return memoising.unremembered(self.program, self._backend, timed)

    def _save_outputs(self, bundle: Bundle, folder: Path) -> list[int]:
        """Runs one pass and saves what each call gives. Returns the number of outputs of each call."""
        self._backend.reset()
        self.program.observe(saver := Saver(bundle, self._backend, folder), bundle)
        return saver.counts

    def _compiler(self) -> CompilerMessage:
        backend = self._backend
        module = importlib.import_module(backend.package)
        return {
            "name": backend.package,
            "version": versions.imported(backend.package),
            "location": os.path.dirname(module.__file__) if module.__file__ else None,
            "c_compiler": backend.c_compiler,
            "python": platform.python_version(),
            "interpreter": sys.executable,
            "options": backend.options,
        }


def _settings(setup: SetupMessage) -> Setup:
    store = Path(setup["store"]) if setup["store"] else None
    fields: dict[str, Any] = {**setup, "scratch": Path(setup["scratch"]), "store": store}
    return Setup(**fields)


def _wanted(adapter: type[Backend], variant: str) -> Wanted:
    export = f"{adapter.graph}-{variant}" if variant else adapter.graph
    return {
        "graph": adapter.graph,
        "export": export,
        "files": list(adapter.files),
        "framework": adapter.framework,
        "packs": adapter.packs,
    }


def exceeds(busy_cores: float, threads: int) -> bool:
    """Whether more cores were busy than `threads` explains, allowing for a dispatch thread and coarse accounting."""
    return busy_cores > 1.1 * threads + 0.2
