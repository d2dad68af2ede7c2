"""One case on its way to its result, and what is kept from one of its processes to the next."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jitlap.analysis.timing import measured, merged
from jitlap.builds import builds, workload_files
from jitlap.builds.builds import Builds
from jitlap.children.child import Allowance, Fault
from jitlap.children.launch import Launcher
from jitlap.host.claims import Claim
from jitlap.measure import bounds, kernels, timing
from jitlap.measure.command import command, script_kernels
from jitlap.measure.model import blame, quantised
from jitlap.measure.model.bundles import Bundles, autodiff_of
from jitlap.measure.model.starting import Purpose, start_worker
from jitlap.measure.model.worker import Worker
from jitlap.measure.partial_result import PartialResult
from jitlap.measure.timing import ProcessSamples
from jitlap.record import secrets
from jitlap.record.case import Case
from jitlap.record.metrics import COMPILE_TIME, PEAK_MEMORY, WARM_START
from jitlap.record.result import RAN, MemoryPhase, Result
from jitlap.store.run_folder import artifacts_of, shown


class Ended(Exception):
    """A trial has met a fault, and holds it."""


class Trial:
    def __init__(
        self, launcher: Launcher, bundles: Bundles, hidden: set[str], holds: contextlib.ExitStack, claim: Claim | None
    ) -> None:
        self.launcher, self._bundles, self._hidden, self._claim = launcher, bundles, hidden, claim
        self.facts = PartialResult(holds)
        self.fault: Fault | None = None
        self.is_command = "command" in launcher.case.settings
        self.is_compile_only = not self.is_command and "device" not in launcher.case.settings
        self.is_thorough = False  # whether its first process also counts the kernels, and leaves a cache for `finish`
        self._cache: Path | None = None
        self._is_tallied, self._warnings = False, list[str]()
        self._seconds = 0.0  # spent on this case, which may take turns with others

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """A fault in here is this trial's, and so is the time."""
        start = time.monotonic() - self._seconds
        try:
            yield
        except Fault as fault:
            self.fault = fault
            self.launcher.log.say(f"{fault.status}: {fault.message}")
            raise Ended from None
        finally:
            self._seconds = time.monotonic() - start

    def equip(self, source: Builds) -> None:
        with self.blamed():
            if self.launcher.case.runs_copies and not self.launcher.seat.barrier:
                raise Fault("unsupported", "copies=all needs `jitlap run`, and several slots that suit the case")
            if (packed := self.launcher.packed) and packed.entry.status != "ok":
                raise Fault(packed.entry.status, f"when it was packed on {packed.builder.host}: {packed.entry.reason}")
            self.launcher = replace(self.launcher, tree=packed.tree) if packed else source.equip(self.launcher)
            self.facts.notes += workload_files.notes(self.launcher)

    def start_worker(
        self, allowance: Allowance, store: Path | None, purpose: Purpose = "time"
    ) -> contextlib.AbstractContextManager[Worker]:
        return start_worker(self.launcher, self._bundles, allowance, self.facts, store, purpose)

    def measure(self, allowance: Allowance, budget: float, store: Path | None = None) -> ProcessSamples:
        """Runs one process by itself, from its start to its last check. The first also has its kernels checked."""
        if self.is_compile_only and self.launcher.packed:
            with self.blamed():
                raise Fault(
                    "unavailable", "it was packed with a target and no device. Give one, as in --set device=rocm"
                )
        if self.is_compile_only:
            return self.capture(allowance, is_timed=True)
        with self.blamed():
            if self.is_command:
                if self._captures:  # in a run of its own, since the hook costs time
                    self.capture()
                return command.measure(self.launcher, allowance, self.facts, self._artifacts)
            with self.timed_worker(allowance, store) as worker:
                timing.get_ready(worker)
                return self.conclude(worker, timing.time_worker(worker, budget))

    def timed_worker(
        self, allowance: Allowance, store: Path | None = None
    ) -> contextlib.AbstractContextManager[Worker]:
        if self.is_thorough and not self._is_tallied:
            self._cache = store = store or self._bundles.scratch(self.facts.holds) / "cache"  # apart from its lock
            store.mkdir(exist_ok=True)
        return self.start_worker(allowance, store, "capture" if self._captures else "time")

    def conclude(self, worker: Worker, timed: ProcessSamples) -> ProcessSamples:
        """Makes the checks that follow the timing."""
        if self._captures:
            kernels.check(self.launcher.case.settings, worker.capture())
        timed = timing.checked(worker, timed)
        if self.is_thorough and not self._is_tallied:
            self._is_tallied = True
            self._tally(worker)
        return timed

    def _tally(self, worker: Worker) -> None:
        """The case has its figures by now, so a fault costs only the counts."""
        if worker.bundle.traits.stages_are_shapes or (self.launcher.packed and self.launcher.packed.program):
            self._cache = None
            return
        try:
            worker.session.fill_cache()
            self.facts.scores |= worker.session.tally()
        except Fault as fault:
            self._warnings.append(f"its kernels were not counted: {fault.message}")

    def compile_again(self, is_warm: bool) -> ProcessSamples:
        """Takes one more process to its first result, and checks that."""
        with (
            self.blamed(),
            self.start_worker(self.launcher.allowance(), self._cache if is_warm else None, "compile") as worker,
        ):
            try:
                worker.begin_compile()
                worker.finish_compile()
            except Fault as fault:
                preface = "right after a cold compile, but with the compiler's caches warm: " if is_warm else ""
                raise replace(fault, message=preface + fault.message) from None
        metrics = timing.compile_metrics(worker, by_stage=len(worker.compile_ns) > 1)
        if is_warm:
            return ProcessSamples({WARM_START: metrics[COMPILE_TIME]})
        return ProcessSamples(metrics, compile_phases=timing.compile_phases(worker))

    def start_warm(self) -> None:
        """Measures `warm_start`, if the compiler has left anything in its cache."""
        if self._cache and not self.fault and any(path.is_file() for path in self._cache.rglob("*")):
            with contextlib.suppress(Ended):
                self.facts.scores[WARM_START] = self.compile_again(is_warm=True).metrics[WARM_START].value

    def bounded(self, result: Result) -> Result:
        """The result, or its failure if a metric is beyond its bound. A command checks its own at each run."""
        if result.status in RAN and not self.is_command:
            with contextlib.suppress(Ended), self.blamed():
                bounds.check_model(self.launcher.case.settings, result.metrics)
        return self.result([]) if self.fault else result

    @property
    def _captures(self) -> bool:
        is_compiled = self.launcher.packed and self.launcher.packed.program  # its kernels were checked then
        return kernels.are_expected(self.launcher.case.settings) and self.facts.capture is None and not is_compiled

    def capture(self, allowance: Allowance | None = None, is_timed: bool = False) -> ProcessSamples:
        """Compiles cold in one process, and leaves the kernels in `facts`, even if its outputs are wrong."""
        allowance, process = allowance or self.launcher.allowance(), ProcessSamples({})
        with self.blamed():
            if self.is_command:
                script_kernels.capture(self.launcher, allowance, self.facts, self._artifacts)
            else:
                with self.start_worker(allowance, None, "capture") as worker:
                    worker.begin_compile()
                    try:
                        worker.finish_compile()
                    except Fault as fault:
                        if fault.status == "wrong":
                            with contextlib.suppress(Fault):
                                worker.capture()
                        raise
                    worker.capture()
                    if not self.is_compile_only:
                        worker.check_held_out()
                    process = ProcessSamples({}, warnings=worker.session.warnings())
                    if is_timed:
                        metrics, phases = timing.compile_metrics(worker), timing.compile_phases(worker)
                        process = replace(process, metrics=metrics, compile_phases=phases)
            assert self.facts.capture is not None
            kernels.check(self.launcher.case.settings, self.facts.capture)
        return replace(process, metrics=process.metrics | kernels.metrics(self.facts.capture))

    @property
    def _artifacts(self) -> Path:
        return artifacts_of(self.launcher.log.path)

    def result(self, processes: list[ProcessSamples], paired: bool = False) -> Result:
        case, log = self.launcher.case, self.launcher.log.path
        result = Result(case=case.name, settings=case.public_settings, status="ok", log=shown(log))
        if fault := self.fault:
            _add_fault(result, fault)
            if fault.status in ("wrong", "failed") and not self.is_command:
                result.blame = fault.blame or blame.of_failure(fault, self.facts.is_compiled)
        else:
            result.metrics = merged([process.metrics for process in processes])
            result.processes = [process.conditions for process in processes if process.conditions]
            result.warnings = [warning for process in processes for warning in process.warnings]
            if not self.is_command:
                result.warnings = timing.warnings(processes, int(case.settings["threads"]), paired)
                result.warnings += self._warnings
                _add_phases(result, processes)
                if self.is_compile_only:
                    result.status = "compiled"
                    result.reason = f"for {case.settings['target']}, with no device to run on"
            elif not command.is_checked(case.settings, self.facts):
                result.status, result.reason = "unchecked", "nothing is expected of the command"
        result.build = builds.describe(self.launcher)
        _add_facts(result, self.facts)
        _add_place(result, self.launcher, self._claim)
        _mark_known_failure(result, case)
        _scrub(result, self._hidden)
        result.seconds = round(self._seconds, 3)
        return result


def _add_fault(result: Result, fault: Fault) -> None:
    result.status, result.phase = fault.status, fault.phase
    result.symptom = ": ".join(filter(None, [fault.status, fault.phase, fault.symptom]))
    result.reason = result.cause = ". ".join(filter(None, [fault.message, fault.advice]))
    if fault.doing and fault.status not in ("unsupported", "unavailable"):
        result.cause = f"while {fault.doing}: {result.cause}"
    elif not fault.is_logged:
        return
    result.cause = result.cause.rstrip(".")
    result.reason = f"{result.cause}. Log: {result.log}"


def _add_phases(result: Result, processes: list[ProcessSamples]) -> None:
    if COMPILE_TIME in result.metrics:
        timing.add_compiles(result, processes)
    if peak := result.metrics.get(PEAK_MEMORY):
        phases = timing.shares([process.memory_phases for process in processes], peak.value)
        result.memory_phases = [MemoryPhase(name=name, bytes=round(size)) for name, size in phases.items()]


def _add_facts(result: Result, facts: PartialResult) -> None:
    result.compiler, result.device, result.environment = facts.compiler, facts.device, facts.environment
    result.output, result.training, result.failing_shapes = facts.text, facts.training, facts.failing_shapes
    result.shapes = facts.shapes
    if result.metrics:
        result.metrics |= measured({name: [score] for name, score in facts.scores.items()})
    result.artifacts, result.workload_digest = [shown(path) for path in facts.artifacts], facts.workload_digest
    if facts.bundle:
        result.bundle, result.notes = facts.bundle.folder.name, [*facts.bundle.notes, *facts.notes]
        result.warnings += facts.bundle.warnings
        result.revisions, result.weight_bytes = facts.bundle.revisions, facts.bundle.weight_bytes or None
        if facts.bundle.traits.takes_gradients and facts.wanted:
            result.autodiff = autodiff_of(facts.bundle, facts.wanted)
        if facts.bundle.quantised:
            quantised.add(result, facts.bundle.quantised, facts.scores)
    if facts.check:
        result.accuracy = facts.check.accuracy
        result.warnings += [] if facts.is_right_in_layers else facts.check.warnings
        if (doubt := facts.memoises or facts.check.doubt) and result.status == "ok":
            result.status, result.reason = "unchecked", doubt
        if (tolerance := result.accuracy.tolerance) is not None:
            result.notes.append(f"checked with tolerance={tolerance:g}, in place of the derived limit")


def _add_place(result: Result, launcher: Launcher, claim: Claim | None) -> None:
    result.slot, result.beside = slot.name if (slot := launcher.seat.slot) else None, claim.beside() if claim else []
    if result.beside and result.metrics:
        result.notes = [*result.notes, "other cases ran beside it, on cores of their own. Its record names them"]
    if (packed := launcher.packed) and packed.program:
        result.compiler, result.compiled_on = packed.entry.compiler, packed.builder
        result.notes = [*result.notes, f"compile_time is the builder's: {packed.builder.host}, {packed.builder.cpu}"]


def _mark_known_failure(result: Result, case: Case) -> None:
    if (known := case.known_failure) is None or result.status == "unavailable":
        return
    if result.status in RAN or known.status in (None, result.status):
        result.known_failure = known.reason
        if result.status == "ok":
            result.warnings.append(f"this known failure now passes. Remove it from the suite: {known.reason}")
    else:
        result.warnings.append(f"the suite knows this case as {known.status}, not as {result.status}: {known.reason}")


def _scrub(result: Result, hidden: set[str]) -> None:
    """Hides secrets in all the text that came from the children."""
    texts = result.reason, result.cause, result.symptom
    result.reason, result.cause, result.symptom = (text and secrets.scrub(text, hidden) for text in texts)
    result.warnings = [secrets.scrub(warning, hidden) for warning in dict.fromkeys(result.warnings)]
    result.notes = [secrets.scrub(note, hidden) for note in dict.fromkeys(result.notes)]
    for shape in result.failing_shapes:
        shape.reason = secrets.scrub(shape.reason, hidden)
    if result.compiler:
        options = result.compiler.options
        options |= {key: secrets.scrub(value, hidden) for key, value in options.items() if isinstance(value, str)}
