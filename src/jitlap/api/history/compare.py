"""Compares two runs, commits or branches of the history."""

import contextlib
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jitlap.analysis.paired.comparing import summarise
from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.analysis.trends import lineage, run_to_run, subjects
from jitlap.analysis.trends.levels import Ints
from jitlap.analysis.trends.series import Occasion, Timeline
from jitlap.api.history import timelines
from jitlap.errors import InputError, check_positive
from jitlap.pipeline.choice import Names
from jitlap.record.changes import Compared, ComparedSide
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.store import storage
from jitlap.store.history.database import opened
from jitlap.store.storage import Db
from jitlap.vcs import git
from jitlap.vcs.source import source

_SHORTEST_ID = 4


def compare(
    base: str | None = None,
    head: str | None = None,
    *,
    db: Db = None,
    keywords: Names = (),
    margin: float = DEFAULT_MARGIN,
    any_hardware: bool = False,
) -> Compared:
    """Compares two runs, commits or branches of the history, by each series' own noise from run to run.

    The default `head` is what is checked out, and the default `base` its merge base with the main branch.
    Raises `InputError` if a side has no results, or none on like hardware unless `any_hardware` is given.
    """
    check_positive(margin=margin)

    with opened(storage.address(db), writes=False) as connection:
        measured = timelines.load(connection, keywords)
    if not len(measured.run):
        lacking = "such case. Check -k" if keywords else "results yet. Start with `jitlap run`"
        raise InputError(f"the history has no {lacking}")
    named = list(filter(None, map(_in_git, (base, head or "HEAD"))))
    finder = _SideFinder(Timeline(measured, timelines.line(measured, None, named), any_hardware))
    after = finder.named(head) if head else finder.checked_out()
    before = finder.named(base) if base else finder.baseline(after)
    before, after = finder.on_like_hardware(before, after)
    sides = finder.side(base or "the baseline", before), finder.side(head or "the newest", after)
    answer = Compared(base=sides[0], head=sides[1], error_rate=ERROR_RATE)
    run_to_run.contrast(finder.timeline, before, after, margin, answer)
    answer.summary = summarise(answer.comparisons)
    answer.notes = [*dict.fromkeys(finder.notes), *finder.edits(before, after)]
    return answer


def _in_git(ref: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        return git.commit(ref) if ref else None
    return None


@dataclass
class _SideFinder:
    """Gives each side's rows."""

    timeline: Timeline
    notes: list[str] = field(default_factory=list)

    def named(self, text: str) -> Ints:
        occasions, commit = self.timeline.occasions, _in_git(text)
        if len(rows := self._rows([occasion.run.id == text for occasion in occasions])):
            return rows
        branch, recorded = lineage.plain(text), [occasion.commit for occasion in occasions]
        is_on = [lineage.plain(occasion.branch or "") == branch for occasion in occasions]
        if any(is_on) or git.tips(branch):
            own = timelines.line(self.timeline.measured, branch).chain
            main = self.timeline.line.chain if branch != self.timeline.line.main else set()
            is_in = [at in own and (at == commit or at not in main) for at in recorded]
            is_branch = self.timeline.mask(is_on) | self.timeline.mask(is_in)
            rows = self._newest(np.flatnonzero(is_branch & self.timeline.is_shared))
            if len(rows) and commit and (last := self.timeline.occasion(rows[0]).commit) != commit:
                self.notes.append(f"{text} is at {commit[:10]} here, but its newest results are from {str(last)[:10]}")
        else:
            commits = {at for at in recorded if at and _is_named(at, commit or text)}
            if len(commits) > 1:
                raise InputError(f"{text!r} is the start of {len(commits)} commits in the history. Give more of it")
            rows = self._rows([occasion.state in commits for occasion in occasions])
            rows = rows if len(rows) else self._newest(self._rows([at in commits for at in recorded]))
        if not len(rows):
            said = f"is commit {commit[:10]}, which has no results" if commit else "is no run, commit or branch"
            raise InputError(f"{text!r} {said} in the history. `jitlap history` lists its runs")
        return rows

    def checked_out(self) -> Ints:
        """The newest run of this commit says whether uncommitted changes are meant."""
        commit, occasions = source().commit, self.timeline.occasions
        here = [occasion for occasion in occasions if occasion.commit == commit]
        in_git = self.timeline.line.ancestry.parents
        if commit and not here and any(occasion.commit in in_git for occasion in occasions):
            raise InputError(
                f"the history has no results for {commit[:10]}, which is checked out. Run it, or name a side"
            )
        state = (here or occasions)[-1].state
        return self._rows([occasion.state == state for occasion in occasions])

    def baseline(self, head: Ints) -> Ints:
        """For each hardware and suite, main's newest results that the head has in its past."""
        timeline, last = self.timeline, self.timeline.occasion(head[-1])
        line = timeline.line
        fork = last.run.merge_base or line.ancestry.newest_among(last.commit or "", line.chain)
        past = {fork, *line.ancestry.first_parents(fork)} if fork else set()
        is_past = self.timeline.mask([occasion.commit in past for occasion in timeline.occasions])
        if not fork or (last.run.merge_base and not is_past.any()):  # a shallow clone does not know what came before
            is_past = (timeline.rank <= timeline.rank[head].min()) & timeline.is_on_line
            self.notes.append(
                f"git has no merge base here, so the base is the newest on {line.main or 'record'} before the head"
            )
        is_past &= timeline.is_shared & (timeline.rank != timeline.rank[head[-1]])
        if last.commit and timeline.is_shared[head[-1]]:
            is_past &= ~self.timeline.mask([occasion.commit == last.commit for occasion in timeline.occasions])
        if not is_past.any():
            raise InputError(
                f"the history has no results from {line.main or 'any commit'} before the head. Run the base, or name it"
            )
        kinds = subjects.groups(timeline.subjects.hardware[timeline.subjects.of_row], self._suites)[1]
        is_like = np.isin(timeline.subjects.of_row, timeline.subjects.of_row[head])
        parts = [self._newest(np.flatnonzero(is_past & (kinds == kind))) for kind in np.unique(kinds[head])]
        of_row = timeline.subjects.of_row  # those may have been of only a part of the suite
        lacking = np.flatnonzero(is_past & is_like & ~np.isin(of_row, of_row[np.concatenate(parts)]))
        newest = np.zeros(len(timeline.subjects.all), int)
        np.maximum.at(newest, of_row[lacking], timeline.rank[lacking])
        older = lacking[timeline.rank[lacking] == newest[of_row[lacking]]]
        rows = np.sort(np.concatenate([*parts, older]))
        if len(older) and len(older) < len(rows):
            self.notes.append(f"cases that the base lacks, so that older results stand in: {len(set(of_row[older])):,}")
        rows = rows if len(rows) else self._newest(np.flatnonzero(is_past))  # whose hardware is then refused
        if fork and fork != last.commit:
            for commit in {str(occasion.commit) for occasion in self._occasions(rows)} - {fork}:
                self.notes.append(
                    f"the merge base {fork[:10]} has no like results, so its ancestor {commit[:10]} stands in"
                )
        return rows

    def on_like_hardware(self, base: Ints, head: Ints) -> tuple[Ints, Ints]:
        """Also keeps one suite from seeming to have lost the cases of another."""
        every = self.timeline.subjects
        before, after = (every.hardware[every.of_row[rows]] for rows in (base, head))
        names = dict(zip(every.hardware.tolist(), (subject.hardware for subject in every.all), strict=True))
        if not len(shared := np.intersect1d(before, after)):
            raise InputError(
                f"the base ran on {names[before[-1]]}, and the head on {names[after[-1]]}. "
                "Run both on like hardware, or give --any-hardware"
            )
        for side, own in (("base", before), ("head", after)):
            for hardware in np.setdiff1d(own, shared):
                self.notes.append(f"only the {side} ran on {names[hardware]}, so that is left out")
        base, head = base[np.isin(before, shared)], head[np.isin(after, shared)]
        is_asked = np.isin(self._suites[base], self._suites[head]) | np.isin(every.of_row[base], every.of_row[head])
        if not is_asked.any():
            return base, head
        for suite in {occasion.run.suite for occasion in self._occasions(base[~is_asked])}:
            self.notes.append(f"only the base ran the suite {suite or 'with no name'}, so that is left out")
        return base[is_asked], head

    def side(self, name: str, rows: Ints) -> ComparedSide:
        runs = list(dict.fromkeys(occasion.run.id for occasion in self._occasions(rows)))
        return ComparedSide(name=name, commit=self.timeline.occasion(self._newest(rows)[-1]).commit, runs=runs)

    def edits(self, base: Ints, head: Ints) -> list[str]:
        measured, of_row = self.timeline.measured, self.timeline.subjects.of_row
        before, after = ({of_row[row]: measured.context_at(row) for row in rows} for rows in (base, head))
        notes = []
        for subject, new in after.items():
            old = before.get(subject, new)
            if old.workload and new.workload and old.workload != new.workload:
                notes.append(f"the workload of {self.timeline.subjects.all[subject].name} was edited between the sides")
            if old.build and new.build and old.build != new.build:
                notes.append(f"the base has {old.build}, and the head {new.build}")
        return list(dict.fromkeys(notes))

    @cached_property
    def _suites(self) -> Ints:
        return subjects.codes([run.suite for run in self.timeline.measured.runs])[self.timeline.measured.run]

    def _occasions(self, rows: Ints) -> list[Occasion]:
        return [self.timeline.occasions[index] for index in np.unique(self.timeline.occasion_of[rows])]

    def _rows(self, by_occasion: list[bool]) -> Ints:
        return np.flatnonzero(self.timeline.mask(by_occasion))

    def _newest(self, rows: Ints) -> Ints:
        newest: Ints = rows[self.timeline.rank[rows] == self.timeline.rank[rows].max(initial=0)]
        return newest


def _is_named(commit: str, text: str) -> bool:
    """Either may be cut short."""
    is_id = re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},}}", min(commit, text, key=len))
    return commit == text or bool(is_id and (commit.startswith(text) or text.startswith(commit)))
