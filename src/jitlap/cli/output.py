"""Where a command's answer goes. It loads what it needs on first use, which keeps `--help` quick."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

import jitlap
from jitlap.errors import Interrupted

if TYPE_CHECKING:
    from jitlap.record.job import JobRecord

REPORTS = "jitlap.reports"

T = TypeVar("T")


class Output:
    def __init__(self, json_file: str | None, full: bool = False) -> None:
        from rich.console import Console

        self.json_file, self.full = json_file, full
        self.stderr = Console(stderr=True, highlight=False)
        self.console = self.stderr if json_file == "-" else Console(highlight=False)

    def say(self, start: str = "", rest: str = "", *, aside: bool = False) -> None:
        """One line of the answer, or with `aside` one on stderr."""
        from jitlap.report.layout import show

        show(self.stderr if aside else self.console, start, rest)

    def json(self, answer: T) -> T:
        import pydantic_core

        self.write(map(pydantic_core.to_json, [answer]))
        return answer

    def write(self, json: Iterable[bytes]) -> None:
        from jitlap.store.files import named

        if self.json_file == "-":
            sys.stdout.buffer.writelines(itertools.chain(json, [b"\n"]))
            sys.stdout.buffer.flush()
        elif self.json_file is not None:
            Path(self.json_file).parent.mkdir(parents=True, exist_ok=True)
            with named(self.json_file), open(self.json_file, "wb") as file:
                file.writelines(itertools.chain(json, [b"\n"]))

    def following(self, work: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Calls a function that takes `progress`, and shows that."""
        from jitlap.cli.progress import showing

        with showing(self.stderr) as progress:
            return work(*arguments, progress=progress, **options)

    def carry_out(
        self,
        job: Callable[..., "JobRecord"],
        suite: str | None,
        resume: str | None,
        strict: bool = False,
        **options: Any,
    ) -> NoReturn:
        """The whole body of a job's command. After Ctrl-C, it shows what was finished."""
        if resume and suite is None and os.path.isfile(resume):  # `--resume suite.yaml`
            suite, resume = resume, ""
        try:
            record = self.following(job, suite, resume=resume or resume == "", **options)
        except Interrupted as interrupt:
            self.conclude(interrupt.run, strict, is_interrupted=True)
        self.conclude(record, strict)

    def conclude(self, record: "JobRecord", strict: bool, is_interrupted: bool = False) -> NoReturn:
        from jitlap.jobs.views import outline
        from jitlap.publish import actions
        from jitlap.report.markdown import markdown
        from jitlap.vcs import ci

        self.say(aside=True)
        self.show(record, strict=strict)
        if ci.is_github():
            for line in actions.annotations(outlined := outline(record, strict)):
                print(line, file=self.console.file, flush=True)
            if problem := actions.add_to_summary(partial(markdown, outlined)):
                self.say(f"warning: {problem}", aside=True)
        if is_interrupted:
            self.say(f"Interrupted. Go on with: {record.resume}", aside=True)
        for error in (errors := list(filter(None, (record.history_error, record.artifacts_error)))):
            self.say(f"error: {error}", aside=True)
        sys.exit(130 if is_interrupted else record.exit_status(strict) or (3 if errors else 0))

    def show(self, record: "JobRecord", **how: Any) -> None:
        """As JSON, on the terminal and in the files that were asked for. `how` is for `write_report`."""
        from jitlap.jobs.views import view_of

        try:
            self.json(record)
        finally:  # a file that cannot be written must not cost the answer
            view_of(record).show_record(self.console, record, self.full)
        if commands := record.reduce_commands():
            self.say("To find the ops that are to blame:")
            for command in commands:
                self.say(f"  {command}")
        if files := {kind: path for kind, path in click.get_current_context().meta.get(REPORTS, {}).items() if path}:
            jitlap.write_report(record, **files, **how)
            self.say(f"Wrote {', '.join(files.values())}", aside=True)
