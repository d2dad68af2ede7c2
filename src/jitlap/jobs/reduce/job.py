"""Cuts each faulty case down to the fewest ops that show its fault."""

import contextlib
import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.errors import InputError, check_positive
from jitlap.jobs.reduce import reproducer
from jitlap.jobs.reduce.candidates import Candidate, Candidates, OutOfTime, kind_of
from jitlap.jobs.reduce.record import Reduced, Reduction
from jitlap.jobs.reduce.reducer import TRIES, Reducer
from jitlap.measure.context import RunContext
from jitlap.measure.model.bundles import export_for, reader_of
from jitlap.measure.trial import Ended, Trial
from jitlap.pipeline import resume
from jitlap.pipeline.choice import SuitePath, listed
from jitlap.pipeline.execute import execute
from jitlap.pipeline.job import Execution, Job, work_file
from jitlap.pipeline.plan import JobPlan, PlannedCase
from jitlap.pipeline.request import JobOptions, JobRequest
from jitlap.pipeline.task import Task
from jitlap.record import secrets
from jitlap.record.case import Settings, has_keyword, spell
from jitlap.record.result import FAILURES, RAN, Result
from jitlap.store.run_folder import RunFolder, artifacts_of, shown
from jitlap.suite.settings import DEFAULT_TIMEOUT
from jitlap.worker.bundle import Bundle
from jitlap.worker.messages import Wanted
from jitlap.worker.protocol import Lengthy

DEFAULT_BUDGET = 900.0

_CHECK_S = 0.05
_RETRYING_S = 20  # for which a case that passes is tried again, beyond its second try
_LONGEST_HANG_S = 60  # of a candidate


def reduce(suite: SuitePath = None, *, budget: float = DEFAULT_BUDGET, **options: Unpack[JobOptions]) -> Reduction:
    """Checks each chosen case. Of a faulty one, it finds the fewest ops that fail, the pass, and a reproducer.

    `suite` may be the id of an earlier run, whose faulty cases are then taken. After `budget` seconds, a case gets
    the best piece so far.
    """
    check_positive(budget=budget)
    return execute(ReduceJob(budget), JobRequest(suite, **options))


@dataclass
class ReduceJob(Job[Reduction]):
    kind = "reduce"

    budget: float

    def plan(self, request: JobRequest, holds: contextlib.ExitStack) -> JobPlan:
        name = os.fspath(request.suite or "")
        is_run = bool(name) and (os.path.isdir(name) or not (os.path.exists(name) or Path(name).suffix or ":" in name))
        plan = _of_run(RunFolder.find(name), request) if is_run else super().plan(request, holds)
        if not (models := [case for case in plan.cases if "command" not in case.sides[0].settings]):
            raise InputError("a command has no graph to reduce. Give a model, as in -w model.py:build")
        return replace(plan, cases=models)

    def flags(self, plan: JobPlan) -> list[str]:
        return [] if self.budget == DEFAULT_BUDGET else ["--budget", f"{self.budget:g}"]

    def record(self, plan: JobPlan, header: dict[str, Any]) -> Reduction:
        return Reduction(**header)

    def work(self, execution: Execution[Reduction]) -> None:
        execution.each_case(lambda case: Reducing(case.name, case.sides, self.budget))


def _of_run(folder: RunFolder, request: JobRequest) -> JobPlan:
    record, keywords = folder.load(), listed(request.keywords)
    if request.workloads or request.backends or request.settings or request.size:
        raise InputError(f"run {record.id} has its own cases. Choose among them with -k alone")
    faulty = {own.case for own in record.all_results() if own.status in FAILURES}
    stored = resume.plan_of(folder)
    cases = {case.name: case for case in stored.all_sides if case.name in faulty}
    chosen = [PlannedCase(name, [case]) for name, case in cases.items() if not keywords or has_keyword(name, keywords)]
    if not chosen:
        which = " that -k matches" if keywords else ""
        raise InputError(f"run {record.id} has no faulty case{which}. `jitlap show {record.id}` lists its cases")
    if any(secrets.HIDDEN in str(value) for case in chosen for value in case.sides[0].settings.values()):
        raise InputError(f"run {record.id} has secret settings, which are not stored. Choose its cases as for `run`")
    given = [record.id, *(word for keyword in keywords for word in ("-k", keyword))]
    return JobPlan(chosen, [*stored.pass_env, *listed(request.pass_env)], stored.suite, given, commits=stored.commits)


@dataclass(frozen=True)
class Reducing(Task[Reduced]):
    budget: float

    def do(self, context: RunContext, log: Path, on_step: Callable[[str], None]) -> Reduced:
        start = time.monotonic()
        with context.holding(self.cases, on_step, timed=False) as context:
            for attempt in range(TRIES):
                with context.trial(self.cases[0], log, on_step) as trial:
                    case = self.failed([_check(context, trial)])
                    if trial.fault:
                        if case.status in FAILURES:
                            case.is_flaky = attempt > 0
                            _Reduction(context, trial, case, log, start + self.budget).run()
                        break
                if attempt and time.monotonic() - start > _RETRYING_S:
                    break
        return case

    def failed(self, results: list[Result]) -> Reduced:
        return Reduced(case=self.name, status=results[0].status, blame=results[0].blame, result=results[0])

    def results(self, outcome: Reduced) -> Sequence[Result]:
        return [outcome.result]


def _check(context: RunContext, trial: Trial) -> Result:
    with contextlib.suppress(Ended):
        trial.equip(context.builds)
        return trial.result([trial.measure(trial.launcher.allowance(), _CHECK_S)])
    return trial.result([])


class _Reduction:
    """Of one case, whose trial holds its fault."""

    def __init__(self, context: RunContext, trial: Trial, case: Reduced, log: Path, deadline: float) -> None:
        assert trial.fault is not None
        self._context, self._facts, self._fault, self._case = context, trial.facts, trial.fault, case
        self._log, self._deadline, self._tell = log, deadline, trial.launcher.on_step
        self._launcher = replace(trial.launcher, on_step=lambda _: None)

    def run(self) -> None:
        case, wanted = self._case, self._facts.wanted
        if case.blame == "workload":
            case.reason = "the fault is the workload's own, so no compiler's graph is cut"
        elif (
            wanted is None
            or self._fault.phase not in ("export", "compile", "run", "check")
            or (self._fault.phase == "check" and not self._facts.wrong)
        ):
            case.reason = "the fault is in no graph's compiling or running, so none is cut"
        else:
            try:
                self._reduce(wanted)
            except Fault as fault:
                case.reason = f"its graph cannot be cut: {fault.message}"
            except OutOfTime:
                case.reason = "the budget was spent before any piece was tried. Raise --budget"
        hidden = {secret.decode(errors="replace") for secret in self._launcher.log.secrets}
        case.reason, case.fault = (text and secrets.scrub(text, hidden) for text in (case.reason, case.fault))

    def _reduce(self, wanted: Wanted) -> None:
        case, bundles = self._case, self._context.bundles
        is_export = case.blame == "export" or wanted["graph"] == "pt2"  # then pieces of the module are exported
        patient = _with(self._launcher, {"timeout": max(DEFAULT_TIMEOUT, self._launcher.allowance().seconds)})
        cut = (
            Wanted(graph="module", export="module", files=[], framework="", packs=False) if is_export else wanted.copy()
        )
        cut["framework"] = ""  # a JAX function is cut as StableHLO
        assert self._facts.recipe is not None
        if self._facts.bundle and self._facts.bundle.framework == "tinygrad":
            raise Fault("unsupported", "a model that is written in tinygrad has no graph of its own")
        bundle = bundles.get(patient, self._facts.recipe, cut, self._facts.holds)
        graph = bundle.recipe.file_kind or export_for(bundle, cut)
        hurried: Settings = {"timeout": min(_LONGEST_HANG_S, self._launcher.allowance().seconds)}
        launcher = _with(self._launcher, hurried) if self._fault.status == "timeout" else self._launcher
        outcomes = set()
        with bundles.builder(patient, bundle.recipe, reader_of(bundle, graph)) as (builder, _):
            for stage, call, is_held_out in self._suspects(bundle):
                self._tell(Lengthy("running the graph for its activations"))
                ops = builder.cutter.open(str(bundle.folder), graph, stage, call, is_held_out)
                with contextlib.ExitStack() as holds:
                    (journal := work_file(self._log, "tried")).parent.mkdir(exist_ok=True)
                    export = wanted["export"] if is_export else None
                    candidates = Candidates(
                        launcher,
                        bundles,
                        builder.cutter,
                        self._fault,
                        stage,
                        export,
                        bundles.scratch(holds),
                        journal,
                        self._deadline,
                        self._on_try,
                    )
                    reducer = Reducer(candidates, ops, case)
                    outcomes.add(reducer.try_whole(TRIES if len(bundle.stages) == 1 or call is not None else 1))
                    if "fails" in outcomes:
                        case.stage = stage if len(bundle.stages) > 1 else None
                        reducer.run()
                        self._conclude(candidates, reducer)
                        return
        if "unknown" in outcomes:
            case.reason = f"cut out by itself, its graph fails in another way, which {shown(self._log)} shows"
        else:
            case.reason = "no stage shows the fault by itself, on one call's inputs. It may need the calls before it"
            case.reason += ", or a program for many shapes" if bundle.recipe.vary else ""

    def _suspects(self, bundle: Bundle) -> Iterator[tuple[str, int | None, bool]]:
        """Each stage that may hold the fault, with its wrong call and whether that was on the held-out inputs."""
        if self._facts.wrong:
            check, inputs = self._facts.wrong
            is_held_out = inputs.is_held_out and self._case.blame != "export"  # a piece's export has its own
            if calls := sorted((own.call, own.stage) for own in check.accuracy.outputs if not own.passed):
                return iter([(calls[0][1], calls[0][0], is_held_out)])
        shapes = [own.shape for own in self._facts.failing_shapes]
        return ((stage.name, None, False) for stage in bundle.stages if not shapes or stage.name in shapes)

    def _on_try(self, candidate: Candidate) -> None:
        self._case.candidates += 1
        doing = f"trying candidate {self._case.candidates}, of {len(candidate.ops):,} ops"
        self._tell(Lengthy(doing) if self._case.candidates % 10 == 1 else doing)

    def _conclude(self, candidates: Candidates, reducer: Reducer) -> None:
        case, home = self._case, artifacts_of(self._log) / "reproducer"
        case.candidates = candidates.count
        runs = (candidates.run(reducer.best) for _ in range(2 * TRIES if case.is_flaky else 1))
        if evidence := next(
            (own for own in runs if own and own.fault and kind_of(own.fault) == kind_of(self._fault)), None
        ):
            assert evidence.fault is not None
            case.fault, case.values = evidence.fault.message, reproducer.wrong_values(evidence)
            case.blame = case.blame or "compiler"
            remark = reproducer.write(
                replace(candidates.launcher, on_step=self._tell),
                evidence,
                case,
                candidates.export if case.blame == "export" else None,
                home,
            )
            case.reason = "; ".join(filter(None, [case.reason, remark])) or None
        if (home / reproducer.SCRIPT).exists():
            case.reproducer = shown(home / reproducer.SCRIPT)
            case.files = [shown(path) for path in sorted(home.rglob("*")) if path.is_file()]
        if reducer.mending:
            option, value = reducer.mending
            self._tell(Lengthy(f"checking the whole model without {case.guilty_pass}"))
            mended, log = _with(self._launcher, {f"opt.{option}": value}).case, self._log.with_suffix(".mended.log")
            tries = range(TRIES if case.is_flaky else 1)
            if all(self._context.run(mended, log, lambda _: None, 1, _CHECK_S).status in RAN for _ in tries):
                case.workaround = shlex.join(["--set", f"opt.{option}={spell(value)}"])


def _with(launcher: Launcher, settings: Settings) -> Launcher:
    return replace(launcher, case=replace(launcher.case, settings=launcher.case.settings | settings))
