"""A worker as the runner sees it: started, given its bundle, compiled and checked."""

import contextlib
import functools
import shutil
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jitlap.builds import import_roots
from jitlap.bundle import fingerprints
from jitlap.children.child import Allowance, Child, Fault
from jitlap.children.launch import Launcher
from jitlap.host.gpu_meter import GpuMeter
from jitlap.measure import workload_digest
from jitlap.measure.model import blame, bundles, checks, image, sweep, training
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.checks import Check
from jitlap.record.case import group
from jitlap.record.kernels import Capture
from jitlap.record.result import Compiler, Device, FailingShape, Training
from jitlap.record.units import format_seconds
from jitlap.store.run_folder import artifacts_of
from jitlap.suite import registry
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, Recipe
from jitlap.worker.clock import Samples
from jitlap.worker.drivers import IMAGE

Purpose = Literal["time", "capture", "profile"]
"""What a worker will be asked for. Each includes those before it."""

REFUSED = "refused"
"""The phase of a case whose `git` setting had no effect."""

_SESSION = "jitlap.worker.session:Session"
_FILES = {
    "onnx": "an ONNX file. onnxruntime, openvino, iree and tinygrad can",
    "mlir": "a .mlir or .hlo file. xla and iree can",
}


@dataclass
class PartialResult:
    """What a case's processes have shown so far. It outlives a fault, so a failed result still has its versions."""

    holds: contextlib.ExitStack  # keeps the bundle in the cache
    compiler: Compiler | None = None
    device: Device | None = None
    environment: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None
    bundle: Bundle | None = None
    workload_digest: str | None = None
    graph: str = ""  # the kind that the backend takes
    is_compiled: bool = True  # false for a backend that runs the workload as it is written
    check: Check | None = None
    first_outputs: Path | None = None  # if set, where the outputs of the first check are kept
    memoises: str | None = None  # how it was seen to answer repeated inputs from memory
    capture: Capture | None = None
    autotunes: bool = False
    can_pause: bool = False
    is_validated: bool = False  # by a command's own word
    artifacts: list[Path] = field(default_factory=list)
    text: str | None = None  # what a language model generated
    training: Training | None = None
    failing_shapes: list[FailingShape] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Worker:
    child: Child
    launcher: Launcher
    source: Bundles
    facts: PartialResult
    another: Callable[[], contextlib.AbstractContextManager["Worker"]]
    compile_ns: dict[str, int] = field(default_factory=dict)
    pid: int | None = None  # unknown in a container
    gpu: GpuMeter | None = None

    @property
    def generates(self) -> bool:
        return self.facts.bundle is not None and self.facts.bundle.generates

    def begin_compile(self) -> None:
        """Does not wait, so that two workers can get ready side by side."""
        facts, opened = self.facts, self.child.receive()
        facts.compiler, facts.can_pause = Compiler(**opened["compiler"]), self.child.process.can_pause(opened["pid"])
        facts.device = opened["device"] and Device(**opened["device"])
        facts.graph, facts.is_compiled = opened["graph"], opened["is_compiler"]
        self.pid = opened["pid"] if facts.can_pause else None
        if facts.bundle is None:  # made only now, so that a missing compiler costs no export
            if not self.launcher.packed and (why := import_roots.mislabelled(self.launcher, facts.compiler)):
                raise Fault("unavailable", why, REFUSED)
            _fetch(self.launcher, self.source, facts, _graph(opened), opened["files"])
            assert facts.bundle
            if not self.launcher.packed:
                _refuse_idle_checkout(self.launcher, facts.compiler, facts.bundle)
        self.child.send("compile", bundle=str(facts.bundle.folder), outputs=str(self._outputs))

    def finish_compile(self) -> None:
        answer = self.child.receive()
        self.facts.compiler, self.facts.autotunes = Compiler(**answer["compiler"]), answer["autotunes"]
        self.compile_ns = answer["compile_ns"]
        self.facts.notes += answer["notes"]
        if self._bundle.sweeps:
            self._try_shapes()
        elif answer["outputs"] is not None:
            self._judge(self._bundle, answer, "")

    def train(self) -> None:
        """Once for a case."""
        if self._bundle.trains and self.facts.training is None:
            score = functools.partial(self.source.score, self.launcher, self._bundle, self._outputs)
            self.facts.training, fault = training.train(self._bundle, self.child, self._outputs, score)
            if fault:
                is_own = fault.status == "wrong" and self.facts.is_compiled
                raise replace(fault, blame="compiler" if is_own else "workload")

    def capture(self) -> Capture:
        self.facts.capture = Capture.model_validate(self.child.ask("kernels"))
        return self.facts.capture

    def check_again(self) -> None:
        """After the timed calls: on their inputs, and on those that it has never seen."""
        answer = self.child.ask("check", outputs=str(self._outputs), held_out=False)
        self._judge(self._bundle, answer, "right at first, but after the timed calls ")
        self.check_held_out()

    def check_held_out(self) -> None:
        if self._bundle.held_out:
            answer = self.child.ask("check", outputs=str(self._outputs), held_out=True)
            self._judge(
                self._bundle.on_held_out(), answer, "right on the inputs that it was given first, but on others "
            )

    def unremembered(self, timed: Samples) -> Samples | None:
        """Right after `check_again`. If the timed calls were answered from memory, times that were not."""
        medians = {series: statistics.median(times) for series, times in timed.items()}
        samples: Samples | None = self.child.ask("unremembered", timed=medians)
        if samples:
            series = max(samples.keys() & medians, key=lambda name: statistics.median(samples[name]) / medians[name])
            quick, slow = (format_seconds(ns / 1e9) for ns in (medians[series], statistics.median(samples[series])))
            self.facts.memoises = (
                f"it remembers its inputs: {series} is {quick} on repeated ones, and {slow} on new ones. "
                "So the times are those of a few calls on new inputs"
            )
        return samples

    @property
    def _outputs(self) -> Path:
        return sweep.outputs_of(self.child)

    @property
    def _bundle(self) -> Bundle:
        assert self.facts.bundle is not None
        return self.facts.bundle

    def _try_shapes(self) -> None:
        @contextlib.contextmanager
        def again() -> Iterator[Child]:
            with self.another() as worker:
                worker.begin_compile()
                worker.child.receive()
                yield worker.child

        tried = sweep.try_shapes(self._bundle, self.child, again, self.launcher.case.tolerance)
        self.compile_ns, self.facts.failing_shapes = tried.compile_ns, tried.failing
        check = checks.joined(self._bundle, tried.checks) if tried.checks else None
        self._conclude(self._bundle, check, "", tried.untried)

    def _judge(self, bundle: Bundle, answer: dict[str, Any], preface: str) -> None:
        check = checks.check(bundle, self._outputs, answer["outputs"], self.launcher.case.tolerance)
        if self.facts.check is None and self._bundle.driver == "denoise":
            self._keep_image(self._bundle)
        elif self.facts.check is None and self._bundle.generates and not check.problem:
            self._keep_text(self._bundle)
        self._conclude(bundle, check, preface)

    def _conclude(self, bundle: Bundle, check: Check | None, preface: str, untried: int = 0) -> None:
        """Keeps the worst check so far, and raises the fault if there is one."""
        earlier, failing = self.facts.check, self.facts.failing_shapes
        if self.facts.first_outputs and earlier is None and self._outputs.exists():
            shutil.move(self._outputs, self.facts.first_outputs)
        shutil.rmtree(self._outputs, ignore_errors=True)
        if check:
            self.facts.check = checks.worse(earlier, check) if earlier else check
        if check and bundle.sweeps:
            failing += [FailingShape(shape=key, status="wrong", reason=why) for key, why in check.wrong_stages.items()]
            failing.sort(key=lambda one: bundle.reference.calls.index(one.shape))
        if failing:
            fault = sweep.fault_of(failing, len(bundle.stages), untried, preface)
        elif check and check.problem:
            fault = Fault("wrong", preface + check.problem, "check")
        else:
            return
        if fault.status != "wrong":
            raise fault

        def evaluate(graph: str) -> Check | None:
            if self.launcher.packed:  # whose machine may have nothing to evaluate with
                return None
            return self.source.evaluate(self.launcher, self._bundle, graph, bundle.is_held_out)

        raise blame.of_wrong(fault, bundle.recipe, self.facts.graph, self.facts.is_compiled, evaluate)

    def _keep_image(self, bundle: Bundle) -> None:
        """A wrong one too, since it often shows what went wrong."""
        made = bundle.output(self._outputs, len(bundle.reference.calls) - 1, IMAGE)
        if made.exists() and (images := arrays.load(made)).ndim == 4 and images.shape[1] == 3:
            image.write(path := artifacts_of(self.launcher.log.path) / "image.png", images)
            self.facts.artifacts.append(path)

    def _keep_text(self, bundle: Bundle) -> None:
        self.facts.text = bundle.text
        if (call := checks.departure(bundle, self._outputs)) is not None:
            # A pack's machine may have nothing to spell the tokens with.
            self.facts.text = (
                None if self.launcher.packed else self.source.spell(self.launcher, bundle, self.child.ask("text"))
            )
            self.facts.notes.append(f"at token {call + 1}, a near tie, the text leaves that of transformers in fp32")


@contextlib.contextmanager
def start(
    launcher: Launcher,
    source: Bundles,
    allowance: Allowance,
    facts: PartialResult,
    store: Path | None,
    purpose: Purpose,
) -> Iterator[Worker]:
    """Workers with the same `store` reuse one compile. With none, the compile is cold."""
    program = launcher.packed and launcher.packed.program
    with _child(launcher, allowance, facts) as (child, setup):
        setup |= {"store": (program or store) and str(program or store), "captures": purpose != "time"}
        compiler = launcher.packed.entry.compiler if launcher.packed and program else None
        child.send("open", **setup, profiles=purpose == "profile", packed_by=compiler and (compiler.version or ""))
        worker = Worker(
            child, launcher, source, facts, functools.partial(start, launcher, source, allowance, facts, store, purpose)
        )
        try:
            yield worker
        finally:
            if worker.gpu:
                worker.gpu.stop()


class Wanted(NamedTuple):
    graph: str
    packs: bool


def fetch_bundle(launcher: Launcher, source: Bundles, allowance: Allowance, facts: PartialResult) -> Wanted:
    """Leaves the case's bundle in `facts`, with no need of its device."""
    with _child(launcher, allowance, facts) as (child, setup):
        told = child.ask("wants", **setup)
    _fetch(launcher, source, facts, _graph(told), told["files"])
    return Wanted(_graph(told), told["packs"])


@contextlib.contextmanager
def _child(launcher: Launcher, allowance: Allowance, facts: PartialResult) -> Iterator[tuple[Child, dict[str, Any]]]:
    settings, python = launcher.case.settings, launcher.python
    if packed := launcher.packed:
        facts.recipe = packed.bundle.recipe
    facts.recipe = recipe = facts.recipe or bundles.recipe_of(launcher)
    if (plugin := registry.backends().get(str(settings["backend"]))) is None:
        raise Fault("unavailable", f"the backend {settings['backend']} is not installed. Install its package")
    threads = int(settings["threads"])
    facts.environment = launcher.environment(python, threads).recorded
    with launcher.start(_SESSION, python, threads, [plugin.target, *bundles.plugins(recipe)], allowance) as child:
        setup = {"backend": plugin.target, "scratch": str(child.process.scratch), "threads": threads}
        setup |= {"device": settings.get("device", ""), "shard": settings.get("shard", 1)}
        yield (
            child,
            {
                **setup,
                "target": settings.get("target"),
                "precision": settings["precision"],
                "options": group(settings, "opt"),
            },
        )


def _graph(told: dict[str, Any]) -> str:
    return "-".join(filter(None, [told["graph"], told["variant"]]))


def _fetch(launcher: Launcher, source: Bundles, facts: PartialResult, graph: str, files: list[str]) -> None:
    assert facts.recipe is not None
    if (kind := facts.recipe.file_kind) not in (None, graph.partition("-")[0], *files):
        raise Fault("unsupported", f"this backend cannot take {_FILES[str(kind)]}")
    if packed := launcher.packed:
        facts.bundle, facts.workload_digest = packed.bundle, packed.entry.workload_digest
        if not (packed.program or kind or graph == "module" or (facts.bundle.folder / graph).is_dir()):
            raise Fault("unavailable", f"the pack has no graph for this device ({graph}). Pack it with device set")
    else:
        facts.bundle = source.get(launcher, facts.recipe, graph, facts.holds)
        facts.workload_digest = workload_digest.of_bundle(facts.bundle)
    facts.notes += checks.caveats(facts.bundle, graph)


def _refuse_idle_checkout(launcher: Launcher, compiler: Compiler, bundle: Bundle) -> None:
    """Otherwise two commits would be called the same, with the installed compiler running on both sides."""
    if launcher.tree is None or launcher.tree.commit is None:
        return
    used = [Path(compiler.location or "/"), *fingerprints.sources(bundle.folder)]
    if not any(path.is_relative_to(launcher.tree.root) for path in used):
        raise Fault(
            "unavailable",
            f"git={launcher.case.settings['git']} supplied no compiler, workload or command: {compiler.name} came "
            f"from {compiler.location}. Set import_root to the folder that holds {compiler.name.partition('.')[0]}, "
            "or commit the workload",
            REFUSED,
        )
