"""Shows progress: one live line on a terminal, and plain lines anywhere else."""

import contextlib
import os
import re
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from jitlap.record.progress import Progress, Step
from jitlap.report import words
from jitlap.report.layout import show, text

_SLOW_STEPS = re.compile(
    r"building (?!the model in|the fp)|exporting|waiting|installing|training|"
    r"compiling again|explaining .*: start|measuring pair (1|\d+0)$"
)


@contextlib.contextmanager
def showing(console: Console) -> Iterator[Progress]:
    if not console.is_interactive or os.environ.get("CI", "").lower() not in ("", "0", "false"):
        yield _Lines(console)
        return
    line = _LiveLine(console)
    # One redraw a second takes too little from the case that is being timed to show in its median.
    with Live(line, console=console, transient=True, refresh_per_second=1) as live:

        def update(step: Step) -> None:
            line.take(step)
            live.refresh()

        yield update


def _counter(step: Step) -> str:
    return f"[{step.number:>{len(str(step.total))}}/{step.total}] "


def _show_result(console: Console, step: Step) -> None:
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
        self._case: str | None = None
        self._doing: str | None = None

    def __call__(self, step: Step) -> None:
        if step.doing is None:
            _show_result(self._console, step)
        elif step.case != self._case or (_SLOW_STEPS.match(step.doing) and step.doing != self._doing):
            show(self._console, f"{_counter(step)}{step.case}: {step.doing}")
        self._case, self._doing = step.case, step.doing


class _LiveLine:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._step: Step | None = None
        self._since = time.monotonic()

    def take(self, step: Step) -> None:
        self._step, self._since = step if step.doing else None, time.monotonic()
        if step.doing is None:
            _show_result(self._console, step)

    def __rich__(self) -> Text:
        if (step := self._step) is None:
            return Text()
        waited = f" ({time.monotonic() - self._since:.0f} s)"
        return Text.assemble(text(_counter(step), "dim"), text(f"{step.case}: "), text(f"{step.doing}{waited}", "cyan"))
