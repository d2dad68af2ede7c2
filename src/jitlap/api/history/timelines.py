"""Reads the history, and asks git how its commits stand to each other."""

import os
from collections.abc import Sequence

import sqlalchemy as sa

from jitlap.analysis.trends import lineage, subjects
from jitlap.analysis.trends.lineage import Ancestry, Line
from jitlap.analysis.trends.series import Timeline
from jitlap.errors import InputError
from jitlap.pipeline.choice import Names, listed
from jitlap.record.case import Settings, has_keyword
from jitlap.record.measurements import Measurements
from jitlap.store.history import columns
from jitlap.vcs import git
from jitlap.vcs.source import MAIN_VARIABLE, likely_mains
from jitlap.worker.errors import suggest


def load(connection: sa.Connection, keywords: Names = ()) -> Measurements:
    def wants(name: str, settings: Settings) -> bool:
        return has_keyword(subjects.watched_name(name, settings), listed(keywords))

    return columns.load(connection, wants if keywords else None)


def timeline_of(connection: sa.Connection, branch: str | None, any_hardware: bool, keywords: Names = ()) -> Timeline:
    measured = load(connection, keywords)
    return Timeline(measured, line(measured, branch), any_hardware)


def line(measured: Measurements, branch: str | None = None, more: Sequence[str] = ()) -> Line:
    """That of the main branch by default. `more` are commits that git should be asked about too."""
    recorded = [run.branch and lineage.plain(run.branch) for run in measured.runs]
    main = lineage.plain(os.environ.get(MAIN_VARIABLE, "")) or lineage.main_branch(recorded, likely_mains())
    chosen = main if branch is None else lineage.plain(branch)
    own = git.tips(chosen) if chosen else []
    if chosen and not own and chosen not in recorded:
        advice = suggest(chosen, list(dict.fromkeys(filter(None, recorded))))
        source = MAIN_VARIABLE if branch is None else "--branch"
        raise InputError(f"{source}: neither the history nor git has a branch {chosen!r}. {advice}")
    of_runs = (commit for run in measured.runs for commit in (run.commit, run.merge_base))
    ids = git.known([*of_runs, *(context.commit for context in measured.contexts)])
    head = git.ask("rev-parse", "--verify", "--quiet", "HEAD")
    ancestry = Ancestry(ids, git.graph(filter(None, [*ids.values(), *own, *more, head])))
    first_run = recorded.index(chosen) if chosen in recorded else len(recorded)
    return Line(chosen, main, ancestry, own, first_run, head, is_whole=not git.is_shallow())
