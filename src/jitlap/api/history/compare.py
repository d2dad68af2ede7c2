"""Compares two runs, commits or branches of the history."""

from jitlap.analysis.paired.comparing import summarise
from jitlap.analysis.paired.verdicts import ERROR_RATE
from jitlap.analysis.trends import run_to_run
from jitlap.analysis.trends.series import Timeline
from jitlap.api.history import timelines
from jitlap.api.history.sides import SideFinder, git_commit
from jitlap.errors import InputError, check_positive
from jitlap.pipeline.choice import Names
from jitlap.record.changes import Compared
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.store import storage
from jitlap.store.history.database import opened
from jitlap.store.storage import Db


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
    named = list(filter(None, map(git_commit, (base, head or "HEAD"))))
    finder = SideFinder(Timeline(measured, timelines.line(measured, None, named), any_hardware))
    after = finder.named(head) if head else finder.checked_out()
    before = finder.named(base) if base else finder.baseline(after)
    before, after = finder.on_like_hardware(before, after)
    sides = finder.side(base or "the baseline", before), finder.side(head or "the newest", after)
    answer = Compared(base=sides[0], head=sides[1], error_rate=ERROR_RATE)
    run_to_run.contrast(finder.timeline, before, after, margin, answer)
    answer.summary = summarise(answer.comparisons)
    answer.notes = [*dict.fromkeys(finder.notes), *finder.edits(before, after)]
    return answer
