"""Where a command's answer goes."""

import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import click
import pydantic_core
from rich.console import Console

from jitlap.cli.options import REPORTS, chosen
from jitlap.cli.progress import showing
from jitlap.jobs.views import outline, view_of
from jitlap.pipeline.execute import Interrupted
from jitlap.publish import actions
from jitlap.record.kinds import Stored
from jitlap.record.progress import Progress
from jitlap.report.layout import show
from jitlap.report.markdown import markdown
from jitlap.report.outline import Outline
from jitlap.store.files import named
from jitlap.vcs import ci


class Output:
    def __init__(self, json_file: str | None, full: bool = False) -> None:
        self._json_file, self._full = json_file, full
        self.progress = Console(stderr=True, highlight=False)
        self.console = self.progress if json_file == "-" else Console(highlight=False)

    def conclude(self, job: Callable[[Progress], Stored], strict: bool = False) -> NoReturn:
        """Runs a job that measures, shows its record and exits. After Ctrl-C, it shows what was finished."""
        interrupted = False
        try:
            with showing(self.progress) as progress:
                record = job(progress)
        except Interrupted as interrupt:
            record, interrupted = interrupt.run, True
        try:
            self.json(record)
        finally:  # a file that cannot be written must not cost the answer
            self.progress.print()
            view_of(record).show_record(self.console, record, self._full)
        self.reports(record, strict=strict)
        if ci.is_github():
            self._tell_github(outline(record, strict))
        if interrupted:
            show(self.progress, f"Interrupted. Go on with: {record.resume}")
        for error in (errors := list(filter(None, (record.history_error, record.artifacts_error)))):
            show(self.progress, f"error: {error}")
        sys.exit(130 if interrupted else record.exit_status(strict) or (3 if errors else 0))

    def reports(self, record: Stored, **how: Any) -> None:
        if files := {kind: path for kind, path in click.get_current_context().meta.get(REPORTS, {}).items() if path}:
            from jitlap.publish.files import write_report

            write_report(record, **files, **how)
            show(self.progress, f"Wrote {', '.join(files.values())}")

    def _tell_github(self, outlined: Outline) -> None:
        for line in actions.annotations(outlined):
            print(line, file=self.console.file, flush=True)
        if problem := actions.add_to_summary(functools.partial(markdown, outlined)):
            show(self.progress, f"warning: {problem}")

    def json(self, answer: object) -> None:
        self.write(map(pydantic_core.to_json, [answer]))

    def write(self, json: Iterable[bytes]) -> None:
        if self._json_file == "-":
            sys.stdout.buffer.writelines(itertools.chain(json, [b"\n"]))
            sys.stdout.buffer.flush()
        elif self._json_file is not None:
            Path(self._json_file).parent.mkdir(parents=True, exist_ok=True)
            with named(self._json_file), open(self._json_file, "wb") as file:
                file.writelines(itertools.chain(json, [b"\n"]))


def carry_out(
    job: Callable[..., Stored],
    suite: str | None,
    resume: str | None,
    json_file: str | None,
    full: bool = False,
    strict: bool = False,
    **options: Any,
) -> NoReturn:
    """The whole body of a job's command."""
    if resume and suite is None and os.path.isfile(resume):  # `--resume suite.yaml`
        suite, resume = resume, ""
    arguments = chosen(options) | {"resume": resume or resume == ""}
    Output(json_file, full).conclude(lambda progress: job(suite, progress=progress, **arguments), strict)
