"""A worker as the runner sees it: started, given its bundle, compiled and checked."""

import contextlib
import functools
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from jitlap.builds import import_roots
from jitlap.bundle import fingerprints
from jitlap.children.child import Allowance, Child, Fault
from jitlap.children.launch import Launcher
from jitlap.host.gpu_meter import GpuMeter
from jitlap.measure import workload_digest
from jitlap.measure.model import blame, bundles, checks
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.checks import Check
from jitlap.measure.model.supervisor import Supervisor, supervisor_for
from jitlap.record.case import group
from jitlap.record.kernels import Capture
from jitlap.record.result import Compiler, DeviceInfo, FailingShape, Training
from jitlap.record.units import format_seconds
from jitlap.store.run_folder import artifacts_of
from jitlap.suite import registry
from jitlap.worker.bundle import Bundle, Recipe
from jitlap.worker.clock import Samples, medians
from jitlap.worker.messages import Compiled, SetupMessage, Started, Wanted
from jitlap.worker.session import Session

Purpose = Literal["compile", "time", "capture", "profile"]
"""What a worker will be asked for. Each includes those before it."""

REFUSED = "refused"
"""The phase of a case whose `git` setting had no effect."""

_MOST_KEPT = 5  # of the wrong outputs
_SESSION = "jitlap.worker.session:Session"
_FILES = {"onnx": "an ONNX file", "mlir": "a .mlir or .hlo file"}


@dataclass
class PartialResult:
    """What a case's processes have shown so far. It outlives a fault, so a failed result still has its versions."""

    holds: contextlib.ExitStack  # keeps the bundle in the cache
    compiler: Compiler | None = None
    device: DeviceInfo | None = None
    environment: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None
    bundle: Bundle | None = None
    workload_digest: str | None = None
    graph: str = ""  # the kind that the backend takes
    wanted: Wanted | None = None
    is_compiled: bool = True  # false for a backend that runs the workload as it is written
    check: Check | None = None
    wrong: tuple[Check, Bundle] | None = None  # the check that failed, and the inputs that it was on
    first_outputs: Path | None = None  # if set, where the outputs of the first check are kept
    memoises: str | None = None  # how it was seen to answer repeated inputs from memory
    is_examined: bool = False  # as a quantised model
    capture: Capture | None = None
    autotunes: bool = False
    can_pause: bool = False
    is_validated: bool = False  # by a command's own word
    folder: Path | None = None  # where a command ran
    artifacts: list[Path] = field(default_factory=list)
    text: str | None = None  # what a language model generated
    training: Training | None = None
    failing_shapes: list[FailingShape] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # the metrics that are measured once for a case
    notes: list[str] = field(default_factory=list)


@dataclass
class Worker:
    child: Child
    launcher: Launcher
    source: Bundles
    facts: PartialResult
    another: Callable[[], contextlib.AbstractContextManager["Worker"]]
    _started: Callable[[], Started]
    _compiled: Callable[[], Compiled] = field(init=False)
    compile_ns: dict[str, int] = field(default_factory=dict)
    compile_phases: dict[str, float] = field(default_factory=dict)
    pid: int | None = None  # unknown in a container
    gpu: GpuMeter | None = None
    _has_bundle: bool = False

    @property
    def session(self) -> Session:
        """Its methods run in the worker."""
        session: Session = self.child.service
        return session

    @property
    def bundle(self) -> Bundle:
        assert self.facts.bundle is not None
        return self.facts.bundle

    @property
    def supervisor(self) -> Supervisor:
        return supervisor_for(self.bundle)

    @property
    def outputs(self) -> Path:
        """Where a checked pass leaves them."""
        return self.child.process.scratch / "jitlap-outputs"

    @property
    def has_ended(self) -> bool:
        return self.child.process.status is not None

    def announce(self, phase: str, doing: str) -> None:
        self.child.enter(phase, doing)

    def set_paused(self, paused: bool) -> None:
        self.child.process.set_paused(paused)

    def take_turn(self, among: Iterable["Worker"]) -> None:
        """Pauses the others before it goes on, so that no two run at once."""
        for other in among:
            if other is not self:
                other.set_paused(True)
        self.set_paused(False)

    def dismiss(self) -> None:
        """Lets it exit, without waiting for that."""
        self.child.process.close_input()

    def fetch_bundle(self) -> None:
        """Waits until the compiler has started, and has what it asks for built."""
        if self._has_bundle:
            return
        self._has_bundle = True
        facts, started = self.facts, self._started()
        facts.compiler, facts.can_pause = Compiler(**started["compiler"]), self.child.process.can_pause(started["pid"])
        facts.device = DeviceInfo(**started["device"]) if started["device"] else None
        facts.graph, facts.is_compiled = started["wanted"]["graph"], started["is_compiler"]
        facts.wanted = started["wanted"]
        self.pid = started["pid"] if facts.can_pause else None
        if facts.bundle is None:  # made only now, so that a missing compiler costs no export
            if not self.launcher.packed and (why := import_roots.mislabelled(self.launcher, facts.compiler)):
                raise Fault("unavailable", why, REFUSED)
            _fetch(self.launcher, self.source, facts, started["wanted"])
            if not (self.launcher.packed or self.bundle.recipe.is_layers):
                _refuse_idle_checkout(self.launcher, facts.compiler, self.bundle)

    def begin_compile(self) -> None:
        """Does not wait, so that two workers can get ready side by side."""
        self.fetch_bundle()
        self._compiled = self.child.begin(self.session.compile, str(self.bundle.folder), str(self.outputs))

    def await_compile(self) -> list[int] | None:
        """Gives the number of outputs of each call of the first pass, if one was made."""
        compiled = self._compiled()
        self.facts.compiler, self.facts.autotunes = Compiler(**compiled["compiler"]), compiled["autotunes"]
        self.compile_ns, self.compile_phases = compiled["compile_ns"], compiled["phases"]
        self.facts.notes += compiled["notes"]
        if (why := compiled["unchecked"]) and self.launcher.case.tolerance is None:
            self.facts.bundle = replace(
                self.bundle, reference=replace(self.bundle.reference, unchecked=why), held_out=None
            )
        return compiled["outputs"]

    def finish_compile(self) -> None:
        self.supervisor.check_first(self, self.await_compile())

    def capture(self) -> Capture:
        self.facts.capture = Capture.model_validate(self.session.kernels())
        return self.facts.capture

    def check_again(self) -> None:
        """After the timed calls: on their inputs, and on those that it has never seen."""
        counts = self.session.check(str(self.outputs), held_out=False)
        self.judge(self.bundle, counts, "right at first, but after the timed calls ")
        self.check_held_out()

    def check_held_out(self) -> None:
        if self.bundle.held_out:
            counts = self.session.check(str(self.outputs), held_out=True)
            self.judge(self.bundle.on_held_out(), counts, "right on the inputs that it was given first, but on others ")

    def unremembered(self, timed: Samples) -> Samples | None:
        """Right after `check_again`. If the timed calls were answered from memory, times that were not."""
        repeated = medians(timed)
        if samples := self.session.unremembered(repeated):
            new = medians(samples)
            series = max(new.keys() & repeated, key=lambda name: new[name] / repeated[name])
            quick, slow = (format_seconds(ns / 1e9) for ns in (repeated[series], new[series]))
            self.facts.memoises = (
                f"it remembers its inputs: {series} is {quick} on repeated ones, and {slow} on new ones. "
                "So the times are those of a few calls on new inputs"
            )
        return samples

    def judge(self, bundle: Bundle, counts: list[int], preface: str) -> None:
        """Checks the pass in `outputs`. `preface` starts the message if it is wrong."""
        check = checks.check(bundle, self.outputs, counts, self.launcher.case.tolerance)
        if self.facts.check is None:
            self.supervisor.keep(self, check)
        self.conclude(bundle, check, self.supervisor.fault_of(self, check, preface))

    def conclude(self, bundle: Bundle, check: Check | None, fault: Fault | None) -> None:
        """Keeps the worst check so far, and raises the fault if there is one."""
        earlier = self.facts.check
        if fault and check and check.problem:
            self.facts.wrong = check, bundle
            self._keep_wrong_outputs(bundle, check)
        if self.facts.first_outputs and earlier is None and self.outputs.exists():
            shutil.move(self.outputs, self.facts.first_outputs)
        shutil.rmtree(self.outputs, ignore_errors=True)
        if check:
            self.facts.check = checks.worse(earlier, check) if earlier else check
        if fault is None:
            return
        if fault.status != "wrong":
            raise fault

        def evaluate(graph: str) -> Check | None:
            if self.launcher.packed:  # whose machine may have nothing to evaluate with
                return None
            return self.source.evaluate(self.launcher, self.bundle, graph, bundle.is_held_out)

        raise blame.of_wrong(fault, bundle, self.facts.graph, self.facts.is_compiled, evaluate)

    def _keep_wrong_outputs(self, bundle: Bundle, check: Check) -> None:
        home = artifacts_of(self.launcher.log.path)
        for entry in [entry for entry in check.accuracy.outputs if not entry.passed][:_MOST_KEPT]:
            if (path := bundle.output(self.outputs, entry.call, entry.name)).exists():
                home.mkdir(parents=True, exist_ok=True)
                name = re.sub(r"[^\w.-]", "_", f"actual-{entry.stage}-{entry.name}", flags=re.ASCII)[:100]
                self.facts.artifacts.append(Path(shutil.copy(path, home / f"{name}.npy")))


@contextlib.contextmanager
def start_worker(
    launcher: Launcher,
    source: Bundles,
    allowance: Allowance,
    facts: PartialResult,
    store: Path | None,
    purpose: Purpose,
) -> Iterator[Worker]:
    """Workers with the same `store` reuse one compile. With none, the compile is cold.

    Only a case's first worker may be a fork. Those that repeat its calls must each have a memory layout of their own.
    """
    with _child(launcher, allowance, facts, may_fork=facts.compiler is None or purpose == "compile") as (
        child,
        backend,
        setup,
    ):
        if (packed := launcher.packed) and packed.program:
            setup["packed_by"] = (packed.entry.compiler.version or "") if packed.entry.compiler else None
        kept_in = (packed and packed.program) or store
        setup["store"] = str(kept_in) if kept_in else None
        setup["captures"], setup["profiles"] = purpose in ("capture", "profile"), purpose == "profile"
        session: Session = child.service
        another = functools.partial(start_worker, launcher, source, allowance, facts, store, purpose)
        started = child.begin(session.open, backend, setup, _able_backends(setup))
        worker = Worker(child, launcher, source, facts, another, started)
        try:
            yield worker
        finally:
            if worker.gpu:
                worker.gpu.stop()


def _able_backends(setup: SetupMessage) -> str:
    """For the message of a backend that refuses this target or shard."""
    target, shards = setup["target"], setup["shard"] > 1
    return registry.backends_that(
        lambda backend: (backend.has_targets or not target) and (backend.shards or not shards)
    )


def fetch_bundle(launcher: Launcher, source: Bundles, allowance: Allowance, facts: PartialResult) -> Wanted:
    """Leaves the case's bundle in `facts`, with no need of its device."""
    with _child(launcher, allowance, facts, may_fork=True) as (child, backend, setup):
        session: Session = child.service
        wanted = session.wants(backend, setup)
    _fetch(launcher, source, facts, wanted)
    return wanted


@contextlib.contextmanager
def _child(
    launcher: Launcher, allowance: Allowance, facts: PartialResult, may_fork: bool
) -> Iterator[tuple[Child, str, SetupMessage]]:
    """A worker that has been asked nothing, the backend to ask it for, and the setup of a cold compile."""
    settings, python = launcher.case.settings, launcher.python
    if packed := launcher.packed:
        facts.recipe = packed.bundle.recipe
    facts.recipe = recipe = facts.recipe or bundles.recipe_of(launcher)
    if (plugin := registry.backends().get(str(settings["backend"]))) is None:
        raise Fault("unavailable", f"the backend {settings['backend']} is not installed. Install its package")
    threads = int(settings["threads"])
    facts.environment = launcher.environment(python, threads).recorded
    can_fork = may_fork and registry.declared(plugin.name).forks and launcher.case.device_kind in (None, "cpu")
    plugins, preloads = [plugin.target, *bundles.plugins(recipe)], [plugin.target] if can_fork else []
    with launcher.start(_SESSION, python, threads, plugins, allowance, preloads) as child:
        setup = SetupMessage(
            device=str(settings.get("device", "")),
            precision=str(settings["precision"]),
            threads=threads,
            options=group(settings, "opt"),
            scratch=str(child.process.scratch),
            store=None,
            target=str(settings["target"]) if "target" in settings else None,
            captures=False,
            profiles=False,
            shard=int(settings.get("shard", 1)),
            packed_by=None,
        )
        yield child, plugin.target, setup


def _fetch(launcher: Launcher, source: Bundles, facts: PartialResult, wanted: Wanted) -> None:
    assert facts.recipe is not None
    graph = wanted["export"]
    if (kind := facts.recipe.file_kind) not in (None, wanted["graph"], *wanted["files"]):
        able = registry.backends_that(lambda backend: kind in (backend.graph, *backend.files))
        raise Fault("unsupported", f"this backend cannot take {_FILES[str(kind)]}. {able} can")
    if packed := launcher.packed:
        facts.bundle, facts.workload_digest = packed.bundle, packed.entry.workload_digest
        graph = bundles.export_for(facts.bundle, wanted)
        if not (packed.program or kind or graph == "module" or (facts.bundle.folder / graph).is_dir()):
            raise Fault("unavailable", f"the pack has no graph for this device ({graph}). Pack it with device set")
    else:
        facts.bundle = source.get(launcher, facts.recipe, wanted, facts.holds)
        if facts.recipe.is_layers:
            return
        facts.workload_digest = workload_digest.of_bundle(facts.bundle, launcher.checkout)
    facts.notes += checks.caveats(facts.bundle, graph)


def _refuse_idle_checkout(launcher: Launcher, compiler: Compiler, bundle: Bundle) -> None:
    """Otherwise two commits would be called the same, with the installed compiler running on both sides."""
    if launcher.tree is None or launcher.tree.commit is None:
        return
    used = [Path(compiler.location or "/"), *map(Path, fingerprints.digests(bundle.folder, launcher.checkout))]
    if not any(path.is_relative_to(launcher.tree.root) for path in used):
        raise Fault(
            "unavailable",
            f"git={launcher.case.settings['git']} supplied no compiler, workload or command: {compiler.name} came "
            f"from {compiler.location}. Set import_root to the folder that holds {compiler.name.partition('.')[0]}, "
            "or commit the workload",
            REFUSED,
        )
