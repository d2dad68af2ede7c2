"""Shows progress: one live line on a terminal, and plain lines anywhere else."""

import contextlib
import os
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from jitlap.record.progress import Progress, ProgressUpdate
from jitlap.report import words
from jitlap.report.layout import show, text
from jitlap.worker.protocol import Lengthy

_MOST_LIVE = 16


@contextlib.contextmanager
def showing(console: Console) -> Iterator[Progress]:
    if not console.is_interactive or os.environ.get("CI", "").lower() not in ("", "0", "false"):
        yield _Lines(console)
        return
    line = _LiveLine(console)
    # One redraw a second takes too little from the case that is being timed to show in its median.
    with Live(line, console=console, transient=True, refresh_per_second=1) as live:

        def update(step: ProgressUpdate) -> None:
            line.take(step)
            live.refresh()

        yield update


def _counter(step: ProgressUpdate) -> str:
    return f"[{step.number:>{len(str(step.total))}}/{step.total}] "


def _show_result(console: Console, step: ProgressUpdate) -> None:
    if step.comparison:
        word, rest = str(step.comparison.verdict), words.finding(step.comparison)
    elif step.difference:
        word, rest = step.difference.verdict, step.difference.summary
    else:
        assert step.result is not None
        word, rest = step.result.status, words.outcome(step.result)
    status = text(word, words.status_style(word))
    show(console, Text.assemble(text(_counter(step), "dim"), text(f"{step.case}: "), status, " "), rest)


class _Lines:
    """A line when a case starts, before each slow step, and when it ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._doing: dict[str, str] = {}

    def __call__(self, step: ProgressUpdate) -> None:
        if step.doing is None:
            self._doing.pop(step.case, None)
            _show_result(self._console, step)
            return
        if (before := self._doing.get(step.case)) is None or (isinstance(step.doing, Lengthy) and step.doing != before):
            show(self._console, f"{_counter(step)}{step.case}: {step.doing}")
        self._doing[step.case] = step.doing


class _LiveLine:
    """One for each case that is running."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._steps: dict[str, tuple[ProgressUpdate, float]] = {}

    def take(self, step: ProgressUpdate) -> None:
        if step.doing is None:
            self._steps.pop(step.case, None)
            _show_result(self._console, step)
        else:
            self._steps[step.case] = step, time.monotonic()

    def __rich__(self) -> Text:
        return Text("\n").join(
            Text.assemble(
                text(_counter(step), "dim"),
                text(f"{step.case}: "),
                text(f"{step.doing} ({time.monotonic() - since:.0f} s)", "cyan"),
            )
            for step, since in list(self._steps.values())[-_MOST_LIVE:]
        )
