"""Times the cases of one workload in turns, as many at once as memory allows. docs/timing.md has an outline.

The workers are compiled one after another, and each waits under SIGSTOP. Before each block comes an untimed lead, in
which caches and thread pools recover: twenty calls, but between 10 and 50 ms and at least one call. A call over 0.1 s
needs no lead. A case has 2 s of turns, and goes on until its interval is within ±3%, plus half a point for each further
second. Cases that do not fit in one group go in further ones, each with a new process of the baseline.
"""

import contextlib
import math
import secrets
import statistics
from collections import defaultdict
from collections.abc import Sequence

from jitlap.analysis import ranking
from jitlap.bundle.cache import Cache
from jitlap.host.machine import machine
from jitlap.measure import timing
from jitlap.measure.crowding import CrowdingMeter
from jitlap.measure.model.worker import Worker
from jitlap.measure.timing import ProcessSamples
from jitlap.measure.trial import Ended, Trial
from jitlap.measure.turns import Rotation
from jitlap.record.result import Result, Turns
from jitlap.worker.clock import BUSY_CORES, FEWEST_PASSES, LATENCY, MOST_PASSES

USUAL_BUDGET = 2.0
LONGEST_BUDGET = 8.0
BLOCK_S = 0.025

_LEAD = 0.4  # the untimed share of a block, in which the caches and the thread pools recover from the switch
_LEAD_PASSES = 20  # at least, if two blocks have the time. Eager PyTorch recovers that slowly
_MOST_UNTIMED = 1000
_SLOW_PASS_S = 0.1  # from here on, that recovery takes under 2% of one pass
_SHARP = math.log(1.03)
_IMPATIENCE = 0.005  # how much wider an interval will do with each further second
_CPU_BOUND = 0.5  # busy cores
_MOST_AT_ONCE = 10
_ROOM = 4  # times the largest worker so far. A newcomer's reference or export may take that much


class Contest:
    """Each group has the baseline, in a process of its own. Only its first group gives it its samples."""

    def __init__(self, trials: Sequence[Trial], budget: float | None) -> None:
        self._trials = list(trials)
        self._by_precedence = sorted(trials, key=lambda trial: ranking.precedence(trial.launcher.case.settings))
        self._usual, self._longest = min(budget or USUAL_BUDGET, USUAL_BUDGET), budget or LONGEST_BUDGET
        self._budget_alone, self._cpu = budget or USUAL_BUDGET, str(machine().cpu)
        self._allowances = {trial: trial.launcher.allowance() for trial in trials}
        self._most_company = dict.fromkeys(trials, _MOST_AT_ONCE - 1)
        self._processes: dict[Trial, list[ProcessSamples]] = defaultdict(list)
        self._turns: dict[Trial, list[Turns]] = defaultdict(list)

    def measure(self) -> None:
        """Gives each case one more process."""
        waiting = list(self._by_precedence)
        while waiting := [trial for trial in waiting if not trial.fault]:
            for trial, process in self._group(waiting).items():
                if trial in waiting:
                    waiting.remove(trial)
                    self._processes[trial].append(process)

    def results(self) -> list[Result]:
        results = [trial.bounded(trial.result(self._processes[trial])) for trial in self._trials]
        for trial, result in zip(self._trials, results, strict=True):
            result.turns = self._turns[trial] if ranking.is_rankable(result) else []
        return results

    def _group(self, waiting: list[Trial]) -> dict[Trial, ProcessSamples]:
        """Measures the first of these, and as many more as fit."""
        sociable = [trial for trial in self._by_precedence if self._most_company[trial] and not trial.fault]
        baseline = next((trial for trial in sociable if not _is_doubted(trial)), None)
        candidates = list(dict.fromkeys(filter(None, [baseline, *(trial for trial in waiting if trial in sociable)])))
        if waiting[0] not in sociable or len(candidates) < 2:
            return self._alone(waiting[0])
        if baseline and baseline not in waiting:  # or many groups would add up to its timeout
            self._allowances[baseline] = baseline.launcher.allowance()
        with Rotation() as rotation:
            members = self._admit(rotation, candidates)
            timed = self._time(rotation) if any(trial in waiting for trial in rotation.workers) else {}
        for trial, company in members.items():
            if company and trial.fault and trial.fault.status == "out_of_memory":
                self._set_apart(trial, "it did not fit in memory beside another case", int(company > 1))
                trial.fault = None
        return timed

    def _alone(self, trial: Trial) -> dict[Trial, ProcessSamples]:
        with contextlib.suppress(Ended):
            return {trial: trial.measure(self._allowances[trial], self._budget_alone)}
        return {}

    def _set_apart(self, trial: Trial, why: str, most_company: int = 0) -> None:
        self._most_company[trial] = most_company
        trial.launcher.log.say(f"{why}, so it starts again with fewer others")
        if not most_company:
            trial.facts.notes.append(f"{why}, so it was timed apart and the ranking is less sure")

    def _admit(self, rotation: Rotation, candidates: list[Trial]) -> dict[Trial, int]:
        """Compiles and checks them one by one. Gives the most others that each had beside it."""
        limit, sizes, company = candidates[0].launcher.most_memory(), dict[Trial, int](), dict[Trial, int]()

        def start(trial: Trial) -> None:
            rotation.pause()
            company[trial] = len(sizes)
            rotation.admit(trial, trial.timed_worker(self._allowances[trial]))
            rotation.each(lambda _, worker: worker.fetch_bundle(), [trial])
            if trial in rotation.workers and not trial.facts.can_pause:
                rotation.dismiss(trial)
                self._set_apart(trial, "a worker behind this launcher cannot be paused")

        def compile_and_check(trial: Trial, worker: Worker) -> None:
            company[trial], worker.child.process.most_memory = len(sizes), limit - sum(sizes.values())
            timing.get_ready(worker)
            worker.announce("run", "waiting for its turn")
            sizes[trial] = worker.child.process.memory()
            company.update(dict.fromkeys(sizes, len(sizes) - 1))

        for trial in candidates[:2]:  # their builders have the memory to themselves
            start(trial)
        rotation.each(compile_and_check, candidates[:2])
        for trial in candidates[2:]:
            has_room = sum(sizes.values()) + _ROOM * max(sizes.values(), default=0) <= limit
            is_welcome = all(len(sizes) <= self._most_company[own] for own in (*sizes, trial))
            if not is_welcome or (len(sizes) > 1 and not has_room):
                break
            start(trial)
            rotation.each(compile_and_check, [trial])
        return company

    def _time(self, rotation: Rotation) -> dict[Trial, ProcessSamples]:
        rotation.warm_up(self._budget_alone)
        turns = self._take_turns(rotation)
        timed = rotation.finish()

        def conclude(trial: Trial, worker: Worker) -> ProcessSamples:
            process = trial.conclude(worker, timed[trial])
            rotation.dismiss(trial)
            return process

        timed = rotation.each(conclude, timed)
        for trial in timed:
            self._turns[trial].append(turns[trial])
        return timed

    def _take_turns(self, rotation: Rotation) -> dict[Trial, Turns]:
        """A case leaves once its speed-up is sharp, or its budget is spent."""
        group, meter = secrets.token_hex(4), CrowdingMeter(Cache.from_environment().root / "calm.json", self._cpu)
        turns = {trial: Turns(group=group, medians=[]) for trial in rotation.workers}
        spent: dict[Trial, float] = defaultdict(float)
        done: set[Trial] = set()
        while playing := [trial for trial in self._by_precedence if trial in rotation.workers and trial not in done]:
            baseline, *rivals = playing
            # A slow baseline makes few rounds, so its rivals take longer blocks.
            block_s = min(max(BLOCK_S, rotation.steady[baseline][LATENCY]), self._usual / FEWEST_PASSES)
            blocks = {trial: block(rotation.steady[trial][LATENCY], block_s, self._longest) for trial in playing}
            played = rotation.round(blocks, probes=True)
            for trial, turn in played.items():
                turns[trial].medians.append(statistics.median(turn["samples"][LATENCY]) / 1e9)
                is_on_cpu = trial.launcher.case.device_kind == "cpu" and rotation.steady[trial][BUSY_CORES] > _CPU_BOUND
                if is_on_cpu and turn["probe"]:
                    meter.add(trial, *turn["probe"], turn["wait"])
                    turns[trial].crowding = meter.levels(trial)
                spent[trial] += max(block_s, (sum(turn["untimed"]) + sum(turn["samples"][LATENCY])) / 1e9)
            if baseline not in played or len(turns[baseline].medians) < FEWEST_PASSES:
                continue
            for trial in (trial for trial in rivals if trial in played and spent[trial] >= self._usual):
                is_alike = ranking.is_one_compiler(baseline.launcher.case.settings, trial.launcher.case.settings)
                width = ranking.in_turns(turns[baseline], turns[trial], is_alike).half_width
                is_sharp = width <= _SHARP + _IMPATIENCE * (spent[trial] - self._usual)
                if is_sharp or any(self._is_over(own, spent[own]) for own in (trial, baseline)):
                    done.add(trial)
            if spent[baseline] >= self._usual and done.issuperset(rivals):
                done.add(baseline)
        meter.save()
        return turns

    def _is_over(self, trial: Trial, spent: float) -> bool:
        """Measuring longer must not run a case into its timeout, and is no use to one that will not be ranked."""
        allowance = self._allowances[trial]
        return spent >= self._longest or _is_doubted(trial) or allowance.spent > allowance.seconds / 2


def block(pass_s: float, block_s: float, budget: float) -> tuple[int, int]:
    """The untimed and the timed passes. Those of a microsecond model are mostly untimed, to bound its record."""
    if pass_s > _SLOW_PASS_S:
        return 0, max(1, round(block_s / pass_s))
    lead_s = _LEAD * min(block_s, BLOCK_S)
    passes = max(1, round((block_s - lead_s) / pass_s))
    timed = min(passes, int(MOST_PASSES * block_s / budget) or 1)
    settling = max(1, round(lead_s / pass_s), min(_LEAD_PASSES, round(2 * min(block_s, BLOCK_S) / pass_s)))
    return min(settling + passes - timed, _MOST_UNTIMED), timed


def _is_doubted(trial: Trial) -> bool:
    return bool(trial.facts.check and trial.facts.check.doubt)
