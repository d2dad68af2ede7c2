"""Finds the rows of the history that a run, a commit or a branch stands for in a comparison."""

import contextlib
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jitlap.analysis.trends import lineage, subjects
from jitlap.analysis.trends.levels import Ints
from jitlap.analysis.trends.series import Occasion, Timeline
from jitlap.api.history import timelines
from jitlap.errors import InputError
from jitlap.record.changes import ComparedSide
from jitlap.vcs import git
from jitlap.vcs.source import source

_SHORTEST_ID = 4


def git_commit(ref: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        return git.commit(ref) if ref else None
    return None


@dataclass
class SideFinder:
    """Gives each side's rows."""

    timeline: Timeline
    notes: list[str] = field(default_factory=list)

    def named(self, text: str) -> Ints:
        occasions, commit = self.timeline.occasions, git_commit(text)
        if len(rows := self._rows([occasion.run.id == text for occasion in occasions])):
            return rows
        branch, recorded = lineage.plain(text), [occasion.commit for occasion in occasions]
        if (tips := git.tips(branch)) or any(lineage.plain(occasion.branch or "") == branch for occasion in occasions):
            rows = self.of_branch(branch, [commit, *tips] if commit else tips)
        else:
            commits = {at for at in recorded if at and _is_named(at, commit or text)}
            if len(commits) > 1:
                raise InputError(f"{text!r} is the start of {len(commits)} commits in the history. Give more of it")
            rows = self._rows([occasion.state in commits for occasion in occasions])
            rows = rows if len(rows) else self.newest(self._rows([at in commits for at in recorded]))
        if not len(rows):
            said = f"is commit {commit[:10]}, which has no results" if commit else "is no run, commit or branch"
            raise InputError(f"{text!r} {said} in the history. `jitlap history` lists its runs")
        return rows

    def of_branch(self, branch: str, tips: list[str]) -> Ints:
        """Its newest results. `tips` are where git has it, the one that is meant first."""
        timeline, commit = self.timeline, next(iter(tips), None)
        own = timelines.line(timeline.measured, branch).chain if tips else set()
        main = timeline.line.chain if branch != timeline.line.main else set()
        is_on = [
            lineage.plain(occasion.branch or "") == branch
            or (occasion.commit in own and (occasion.commit == commit or occasion.commit not in main))
            for occasion in timeline.occasions
        ]
        rows = self.newest(np.flatnonzero(timeline.mask(is_on) & timeline.is_shared))
        if len(rows) and commit and (last := timeline.occasion(rows[0]).commit) != commit:
            self.notes.append(f"{branch} is at {commit[:10]} here, but its newest results are from {str(last)[:10]}")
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
        parts = [self.newest(np.flatnonzero(is_past & (kinds == kind))) for kind in np.unique(kinds[head])]
        of_row = timeline.subjects.of_row  # those may have been of only a part of the suite
        lacking = np.flatnonzero(is_past & is_like & ~np.isin(of_row, of_row[np.concatenate(parts)]))
        newest = np.zeros(len(timeline.subjects.all), int)
        np.maximum.at(newest, of_row[lacking], timeline.rank[lacking])
        older = lacking[timeline.rank[lacking] == newest[of_row[lacking]]]
        rows = np.sort(np.concatenate([*parts, older]))
        if len(older) and len(older) < len(rows):
            self.notes.append(f"cases that the base lacks, so that older results stand in: {len(set(of_row[older])):,}")
        rows = rows if len(rows) else self.newest(np.flatnonzero(is_past))  # whose hardware is then refused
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
        return ComparedSide(name=name, commit=self.timeline.occasion(self.newest(rows)[-1]).commit, runs=runs)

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

    def newest(self, rows: Ints) -> Ints:
        newest: Ints = rows[self.timeline.rank[rows] == self.timeline.rank[rows].max(initial=0)]
        return newest


def _is_named(commit: str, text: str) -> bool:
    """Either may be cut short."""
    is_id = re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},}}", min(commit, text, key=len))
    return commit == text or bool(is_id and (commit.startswith(text) or text.startswith(commit)))
