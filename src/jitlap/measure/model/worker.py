"""A worker as the runner sees it: given its bundle, compiled and checked."""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.builds import import_roots
from jitlap.children.child import Child, Fault
from jitlap.children.launch import Launcher
from jitlap.host import gpu_meter
from jitlap.host.gpu_meter import GpuMeter
from jitlap.measure.model import blame, checks, device_yardstick, fetching
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.checks import Check
from jitlap.measure.model.supervisor import Supervisor, supervisor_for
from jitlap.measure.partial_result import PartialResult
from jitlap.record.kernels import Capture
from jitlap.record.result import Compiler, DeviceInfo
from jitlap.record.units import format_seconds
from jitlap.store.run_folder import artifacts_of
from jitlap.worker.bundle import Bundle
from jitlap.worker.clock import Samples, medians
from jitlap.worker.messages import Compiled, Started
from jitlap.worker.session import Session

_MOST_KEPT = 5  # of the wrong outputs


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
    driver_pid: int | None = None  # under which the GPU's driver knows it
    earlier: frozenset[int] = frozenset()  # the processes that the driver listed before it started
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
                raise Fault("unavailable", why, fetching.REFUSED)
            fetching.fetch(self.launcher, self.source, facts, started["wanted"])
            if not (self.launcher.packed or self.bundle.recipe.is_layers):
                fetching.refuse_idle_checkout(self.launcher, facts.compiler, self.bundle)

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
        if self.facts.device and not self.facts.device.is_emulated:
            self.driver_pid = gpu_meter.identify(self.pid, self.earlier)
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
        check = self.check(bundle, counts)
        if self.facts.check is None:
            self.supervisor.keep(self, check)
        self.conclude(bundle, check, self.supervisor.fault_of(self, check, preface))

    def check(self, bundle: Bundle, counts: list[int], only: int | None = None) -> Check:
        """Of the pass in `outputs`, or of `only` that call."""
        facts, tolerance = self.facts, self.launcher.case.tolerance
        check = checks.check(bundle, self.outputs, counts, tolerance, only)
        if not device_yardstick.may_excuse(check, bundle, self.launcher):
            return check
        if bundle.tensors not in facts.yardsticks:
            facts.yardsticks[bundle.tensors] = device_yardstick.measure(self.source, self.launcher, bundle, facts.holds)
        if (folder := facts.yardsticks[bundle.tensors]) is None:
            return check
        facts.notes.append(device_yardstick.NOTE)
        return checks.check(replace(bundle, yardstick=folder), self.outputs, counts, tolerance, only)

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
