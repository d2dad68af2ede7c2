import os
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, dashboard_options
from jitlap.cli.output import Output


@click.command()
@click.option(
    "-o", "--output", "folder", metavar="DIR", shell_complete=completion.files, help="[default: .jitlap/dashboard]"
)
@click.option("--runs", type=int, default=50, show_default=True, help="How many of the newest runs get a whole page.")
@dashboard_options
@answers
def report(out: Output, folder: str | None, **options: Any) -> None:
    """Write the history as a dashboard that needs no server and no network.

    \b
    Example:
      jitlap report -o site
    """
    from jitlap.report.words import count

    answer = out.json(jitlap.write_dashboard(folder, **options))
    for note in answer.notes:
        out.say(f"note: {note}")
    what = f"{answer.series:,} series and {count(answer.runs, 'run')}"
    out.say(f"Wrote {what}. Open: {os.path.abspath(answer.index)}")
