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
from jitlap.errors import InputError
from jitlap.jobs.ab.job import DEFAULT_MARGIN
from jitlap.pipeline import job
from jitlap.pipeline.choice import Names
from jitlap.record.changes import Compared, ComparedSide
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
    job.check_positive(margin=margin)

    with opened(storage.address(db), writes=False) as connection:
        measured = timelines.load(connection, keywords)
    if not len(measured.run):
        raise InputError(
            f"the history has no {'such case. Check -k' if keywords else 'results yet. Start with `jitlap run`'}"
        )
    named = list(filter(None, map(_in_git, (base, head or "HEAD"))))
    finder = _Finder(Timeline(measured, timelines.line(measured, None, named), any_hardware))
    after = finder.named(head) if head else finder.checked_out()
    before = finder.named(base) if base else finder.baseline(after)
    before, after = finder.on_like_hardware(before, after)
    sides = finder.side(base or "the baseline", before), finder.side(head or "the newest", after)
    answer = Compared(base=sides[0], head=sides[1], error_rate=ERROR_RATE)
    run_to_run.contrast(finder.arranged, before, after, margin, answer)
    answer.summary, answer.notes = (
        summarise(answer.comparisons),
        [*dict.fromkeys(finder.notes), *finder.edits(before, after)],
    )
    return answer


def _in_git(ref: str | None) -> str | None:
    with contextlib.suppress(ValueError):
        return git.commit(ref) if ref else None
    return None


@dataclass
class _Finder:
    """Gives each side's rows."""

    arranged: Timeline
    notes: list[str] = field(default_factory=list)

    def named(self, text: str) -> Ints:
        occasions, commit = self.arranged.occasions, _in_git(text)
        if len(rows := self._rows([one.run.id == text for one in occasions])):
            return rows
        branch = lineage.plain(text)
        is_on = [lineage.plain(one.branch or "") == branch for one in occasions]
        if any(is_on) or git.tips(branch):
            own = timelines.line(self.arranged.measured, branch).chain
            main = self.arranged.line.chain if branch != self.arranged.line.main else set()
            is_in = [one.commit in own and (one.commit == commit or one.commit not in main) for one in occasions]
            rows = self._newest(
                np.flatnonzero((self.arranged.mask(is_on) | self.arranged.mask(is_in)) & self.arranged.is_shared)
            )
            if len(rows) and commit and (found := self.arranged.occasion(rows[0]).commit) != commit:
                self.notes.append(f"{text} is at {commit[:10]} here, but its newest results are from {str(found)[:10]}")
        else:
            commits = {one.commit for one in occasions if one.commit and _is_named(one.commit, commit or text)}
            if len(commits) > 1:
                raise InputError(f"{text!r} is the start of {len(commits)} commits in the history. Give more of it")
            rows = self._rows([one.state in commits for one in occasions])
            rows = rows if len(rows) else self._newest(self._rows([one.commit in commits for one in occasions]))
        if not len(rows):
            said = f"is commit {commit[:10]}, which has no results" if commit else "is no run, commit or branch"
            raise InputError(f"{text!r} {said} in the history. `jitlap history` lists its runs")
        return rows

    def checked_out(self) -> Ints:
        """The newest run of this commit says whether uncommitted changes are meant."""
        commit, occasions = source().commit, self.arranged.occasions
        here = [one for one in occasions if one.commit == commit]
        if commit and not here and any(one.commit in self.arranged.line.ancestry.parents for one in occasions):
            raise InputError(
                f"the history has no results for {commit[:10]}, which is checked out. Run it, or name a side"
            )
        state = (here or occasions)[-1].state
        return self._rows([one.state == state for one in occasions])

    def baseline(self, head: Ints) -> Ints:
        """For each hardware and suite, main's newest results that the head has in its past."""
        arranged, last = self.arranged, self.arranged.occasion(head[-1])
        line = arranged.line
        fork = last.run.merge_base or line.ancestry.newest_among(last.commit or "", line.chain)
        past = {fork, *line.ancestry.first_parents(fork)} if fork else set()
        is_past = self.arranged.mask([one.commit in past for one in arranged.occasions])
        if not fork or (last.run.merge_base and not is_past.any()):  # a shallow clone does not know what came before
            is_past = (arranged.rank <= arranged.rank[head].min()) & arranged.is_on_line
            self.notes.append(
                f"git has no merge base here, so the base is the newest on {line.main or 'record'} before the head"
            )
        is_past &= arranged.is_shared & (arranged.rank != arranged.rank[head[-1]])
        if last.commit and arranged.is_shared[head[-1]]:
            is_past &= ~self.arranged.mask([one.commit == last.commit for one in arranged.occasions])
        if not is_past.any():
            raise InputError(
                f"the history has no results from {line.main or 'any commit'} before the head. Run the base, or name it"
            )
        kinds = subjects.groups(arranged.subjects.hardware[arranged.subjects.of_row], self._suites)[1]
        is_like = np.isin(arranged.subjects.of_row, arranged.subjects.of_row[head])
        parts = [self._newest(np.flatnonzero(is_past & (kinds == kind))) for kind in np.unique(kinds[head])]
        of_row = arranged.subjects.of_row  # those may have been of only a part of the suite
        lacking = np.flatnonzero(is_past & is_like & ~np.isin(of_row, of_row[np.concatenate(parts)]))
        newest = np.zeros(len(arranged.subjects.all), int)
        np.maximum.at(newest, of_row[lacking], arranged.rank[lacking])
        older = lacking[arranged.rank[lacking] == newest[of_row[lacking]]]
        rows = np.sort(np.concatenate([*parts, older]))
        if len(older) and len(older) < len(rows):
            self.notes.append(f"cases that the base lacks, so that older results stand in: {len(set(of_row[older])):,}")
        rows = rows if len(rows) else self._newest(np.flatnonzero(is_past))  # whose hardware is then refused
        for commit in (
            {str(one.commit) for one in self._occasions(rows)} - {fork} if fork and fork != last.commit else ()
        ):
            self.notes.append(
                f"the merge base {str(fork)[:10]} has no like results, so its ancestor {commit[:10]} stands in"
            )
        return rows

    def on_like_hardware(self, base: Ints, head: Ints) -> tuple[Ints, Ints]:
        """Also keeps one suite from seeming to have lost the cases of another."""
        every = self.arranged.subjects
        before, after = (every.hardware[every.of_row[rows]] for rows in (base, head))
        names = dict(zip(every.hardware.tolist(), (subject.hardware for subject in every.all), strict=True))
        if not len(shared := np.intersect1d(before, after)):
            raise InputError(
                f"the base ran on {names[before[-1]]}, and the head on {names[after[-1]]}. "
                "Run both on like hardware, or give --any-hardware"
            )
        for side, own in (("base", before), ("head", after)):
            self.notes += [
                f"only the {side} ran on {names[one]}, so that is left out" for one in np.setdiff1d(own, shared)
            ]
        base, head = base[np.isin(before, shared)], head[np.isin(after, shared)]
        is_asked = np.isin(self._suites[base], self._suites[head]) | np.isin(every.of_row[base], every.of_row[head])
        for suite in {one.run.suite for one in self._occasions(base[~is_asked])} if is_asked.any() else ():
            self.notes.append(f"only the base ran the suite {suite or 'with no name'}, so that is left out")
        return base[is_asked] if is_asked.any() else base, head

    def side(self, name: str, rows: Ints) -> ComparedSide:
        runs = list(dict.fromkeys(one.run.id for one in self._occasions(rows)))
        return ComparedSide(name=name, commit=self.arranged.occasion(self._newest(rows)[-1]).commit, runs=runs)

    def edits(self, base: Ints, head: Ints) -> list[str]:
        measured, of_row = self.arranged.measured, self.arranged.subjects.of_row
        before, after = (
            {of_row[row]: measured.contexts[measured.context[row]] for row in rows} for rows in (base, head)
        )
        notes = []
        for subject in (subject for subject in after if subject in before):
            old, new = before[subject], after[subject]
            if old.workload and new.workload and old.workload != new.workload:
                notes.append(f"the workload of {self.arranged.subjects.all[subject].name} was edited between the sides")
            if old.build and new.build and old.build != new.build:
                notes.append(f"the base has {old.build}, and the head {new.build}")
        return list(dict.fromkeys(notes))

    @cached_property
    def _suites(self) -> Ints:
        return subjects.codes([run.suite for run in self.arranged.measured.runs])[self.arranged.measured.run]

    def _occasions(self, rows: Ints) -> list[Occasion]:
        return [self.arranged.occasions[index] for index in np.unique(self.arranged.occasion_of[rows])]

    def _rows(self, by_occasion: list[bool]) -> Ints:
        return np.flatnonzero(self.arranged.mask(by_occasion))

    def _newest(self, rows: Ints) -> Ints:
        found: Ints = rows[self.arranged.rank[rows] == self.arranged.rank[rows].max(initial=0)]
        return found


def _is_named(commit: str, text: str) -> bool:
    """Either may be cut short."""
    is_id = re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},}}", min(commit, text, key=len))
    return commit == text or bool(is_id and (commit.startswith(text) or text.startswith(commit)))
