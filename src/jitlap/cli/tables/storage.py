"""What `sync`, `gc` and `remove` did."""

from rich.console import Console

from jitlap.api.artifacts.sync import Synced
from jitlap.api.history.remove import Removed
from jitlap.record.manifest import Collected
from jitlap.record.units import format_bytes
from jitlap.report import words
from jitlap.report.layout import Remarks, show, text

_NAMES_SHOWN = 20


def show_synced(console: Console, answer: Synced) -> None:
    for problem in answer.problems:
        show(console, "", text(f"error: {problem}", "bold red"))
    for name in answer.unfinished:
        advice = "`jitlap import` takes its folder as it is"
        show(console, "", text(f"not stored: run {name} is unfinished. {advice}", "yellow"))
    if answer.artifacts:
        bundles = f" and {words.count(len(answer.pushed_bundles), 'bundle')}" if answer.pushed_bundles else ""
        fetched = (
            f", and {words.count(len(answer.fetched_bundles), 'bundle')} fetched" if answer.fetched_bundles else ""
        )
        show(console, "", f"{words.count(len(answer.pushed), 'run')}{bundles} pushed to {answer.artifacts}{fetched}")
    stored = f"{words.count(len(answer.stored), 'run')} stored in {answer.history}"
    show(console, "", text(f"{stored}, and {len(answer.present):,} of this folder there already", "bold"))


def show_collected(console: Console, answer: Collected) -> None:
    for freed in filter(None, (answer.folders, answer.artifacts)):
        gone = (
            f"{len(freed.removed):,} {'would go' if answer.dry_run else 'removed'} ({format_bytes(freed.freed_bytes)})"
        )
        show(console, text(f"{freed.place}: {gone}, {freed.kept:,} kept ({format_bytes(freed.kept_bytes)})", "bold"))
        _show_names(console, freed.removed)
    Remarks().show(console, answer.notes)


def show_removed(console: Console, answer: Removed) -> None:
    done = f"{'would be ' if answer.dry_run else ''}{'put back in' if answer.undo else 'removed from'}"
    show(console, text(f"{words.count(len(answer.runs), 'run')} {done} {answer.history}", "bold"))
    _show_names(console, answer.runs)


def _show_names(console: Console, names: list[str]) -> None:
    for name in names[:_NAMES_SHOWN]:
        show(console, f"  {name}")
    if len(names) > _NAMES_SHOWN:
        show(console, text(f"  and {len(names) - _NAMES_SHOWN:,} more. --json lists them", "dim"))
