import os
from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import dashboard_options, json_option


@click.command()
@click.option(
    "-o", "--output", "folder", metavar="DIR", shell_complete=completion.files, help="[default: .jitlap/dashboard]"
)
@click.option("--runs", type=int, default=50, show_default=True, help="How many of the newest runs get a whole page.")
@dashboard_options
@json_option
def report(folder: str | None, json_file: str | None, **options: Any) -> None:
    """Write the history as a dashboard that needs no server and no network.

    \b
    Example:
      jitlap report -o site
    """
    from jitlap.cli.output import Output
    from jitlap.dashboard.folder import write_dashboard
    from jitlap.report.layout import show
    from jitlap.report.words import count

    output, answer = Output(json_file), write_dashboard(folder, **options)
    output.json(answer)
    for note in answer.notes:
        show(output.console, f"note: {note}")
    what = f"{answer.series:,} series and {count(answer.runs, 'run')}"
    show(output.console, f"Wrote {what}. Open: {os.path.abspath(answer.index)}")
