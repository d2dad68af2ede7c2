"""Runs pieces of a graph on the case's backend, and says whether each fails as the whole did."""

import contextlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jitlap.analysis.reduction import Ops, Outcome
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.checks import Check
from jitlap.measure.model.starting import start_worker
from jitlap.measure.model.worker import Worker
from jitlap.measure.partial_result import PartialResult
from jitlap.record.base import Record
from jitlap.record.case import Value
from jitlap.record.result import Compiler
from jitlap.worker.bundle import TORCH, Bundle

if TYPE_CHECKING:
    from jitlap.bundle.cutting.cutter import Cutter

ACTUAL = "actual"

_CALLS = 3  # a JIT may replay only from its third call
_MISSHAPEN = ("has shape", "has type", "the number of outputs")


class OutOfTime(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Candidate:
    ops: Ops
    sizes: tuple[tuple[int, int], ...] = ()  # each length of an axis that is cut, and what is left of it
    values: str = ""
    options: tuple[tuple[str, Value], ...] = ()


class Finding(Record):
    """What one try of a candidate showed. `error` and `limit` are of the output that is nearest to its limit."""

    outcome: Outcome
    shapes: list[list[int]] = []
    error: float | None = None
    limit: float | None = None


@dataclass
class Evidence:
    """`bundle` is on the inputs that showed the fault, and its folder has the outputs under ACTUAL."""

    bundle: Bundle
    fault: Fault | None = None
    check: Check | None = None
    compiler: Compiler | None = None


def kind_of(fault: Fault) -> tuple[object, ...]:
    """Equal for faults of one kind. A wrong value may turn into a NaN on its way, but never into a wrong shape."""
    if fault.status == "wrong":
        return fault.status, any(words in fault.message for words in _MISSHAPEN)
    return fault.status, fault.phase == "export", fault.symptom


@dataclass
class Candidates:
    """What each try showed is kept in `journal`, so a resumed job makes none again."""

    launcher: Launcher
    bundles: Bundles
    cutter: "Cutter"
    fault: Fault
    stage: str
    export: str | None  # the graph that each piece is exported to, where the exporter is to blame
    scratch: Path
    journal: Path
    deadline: float
    on_try: Callable[[Candidate], None]
    tries: int = 1  # of a candidate that passes
    count: int = 0

    def __post_init__(self) -> None:
        self._known: dict[str, Finding] = {}
        self._cut: tuple[Candidate, Path, list[list[int]] | None] | None = None
        for line in self.journal.read_text("utf-8").splitlines() if self.journal.exists() else ():
            with contextlib.suppress(ValueError):  # it was cut short
                key, finding = json.loads(line)
                self._known[key] = Finding(**finding)
        self._seen: dict[Candidate, Finding] = {}

    @property
    def seen(self) -> dict[Candidate, Finding]:
        return self._seen

    def test(self, candidate: Candidate) -> Finding:
        findings = (self.once(candidate, attempt) for attempt in range(self.tries))
        self._seen[candidate] = next((own for own in findings if own.outcome != "passes"), self.once(candidate, 0))
        return self._seen[candidate]

    def once(self, candidate: Candidate, attempt: int) -> Finding:
        if (key := json.dumps([self.stage, asdict(candidate), attempt])) not in self._known:
            if time.monotonic() > self.deadline:
                raise OutOfTime
            self.on_try(candidate)
            self._known[key] = self._finding(candidate)
            with self.journal.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps([key, self._known[key].model_dump()])}")
        self.count = len(self._known)
        return self._known[key]

    def _finding(self, candidate: Candidate) -> Finding:
        if (evidence := self.run(candidate)) is None:
            return Finding(outcome="unknown")
        outcome: Outcome = "passes"
        if evidence.fault:
            outcome = "fails" if kind_of(evidence.fault) == kind_of(self.fault) else "unknown"
        assert self._cut is not None
        finding = Finding(outcome=outcome, shapes=self._cut[2] or [])
        if judged := [own for own in (evidence.check.accuracy.outputs if evidence.check else []) if own.limit]:
            worst = max(judged, key=lambda own: (own.error or 0) / (own.limit or 1))
            finding.error, finding.limit = worst.error, worst.limit
        return finding

    def run(self, candidate: Candidate) -> Evidence | None:
        """None if the piece is no valid graph."""
        if (folder := self._folder(replace(candidate, options=()))) is None:
            return None
        evidence, case = Evidence(Bundle.read(folder)), self.launcher.case
        settings = case.settings | {f"opt.{name}": value for name, value in candidate.options}
        launcher = replace(self.launcher, case=replace(case, settings=settings))
        launcher.log.say(f"trying {len(candidate.ops)} ops up to op {candidate.ops[-1]}: {replace(candidate, ops=())}")
        # A module's compiler keys its cache by the code, and would otherwise spend most of its time on starting.
        is_module = evidence.bundle.recipe.function == "build" and not self.export
        with contextlib.ExitStack() as holds:
            facts = PartialResult(holds, recipe=evidence.bundle.recipe, bundle=evidence.bundle)
            try:
                self._export(evidence.bundle)
                store = self.scratch / "store" if is_module else None
                with start_worker(launcher, self.bundles, launcher.allowance(), facts, store, "compile") as worker:
                    _check(worker, evidence)
            except Fault as fault:
                launcher.log.say(f"{fault.status}: {fault.message}")
                evidence.fault = fault
        evidence.compiler = facts.compiler
        return evidence

    def _folder(self, piece: Candidate) -> Path | None:
        if self._cut is None or self._cut[0] != piece:
            number = int(self._cut[1].name) + 1 if self._cut else 0
            if self._cut:
                shutil.rmtree(self._cut[1])
            (folder := self.scratch / str(number)).mkdir()
            self._cut = piece, folder, self.cutter.cut(list(piece.ops), list(piece.sizes), piece.values, str(folder))
        return None if self._cut[2] is None else self._cut[1]

    def _export(self, bundle: Bundle) -> None:
        if self.export:
            shutil.rmtree(folder := bundle.folder / self.export, ignore_errors=True)
            folder.mkdir()
            with self.bundles.builder(self.launcher, bundle.recipe, TORCH, self.export) as (builder, _):
                builder.export(str(bundle.folder), self.export, str(folder))


def _check(worker: Worker, evidence: Evidence) -> None:
    worker.begin_compile()
    counts, bundle = worker.await_compile(), evidence.bundle
    if counts is None:  # it is only compiled
        return
    for call in range(_CALLS + bool(bundle.held_out)):
        evidence.bundle = bundle.on_held_out() if call == _CALLS else bundle
        if call:
            counts = worker.session.check(str(worker.outputs), held_out=call == _CALLS)
        evidence.check = worker.check(evidence.bundle, counts)
        if evidence.check.problem:
            shutil.rmtree(kept := bundle.folder / ACTUAL, ignore_errors=True)
            if worker.outputs.exists():
                shutil.move(worker.outputs, kept)
            raise Fault("wrong", evidence.check.problem, "check")
