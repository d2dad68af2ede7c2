import sys
from typing import Any

import click

from jitlap.cli.options import db_option, full_option, json_option, keyword_option, margin_option, series_options


@click.command()
@keyword_option
@series_options
@margin_option
@click.option("--accept", multiple=True, metavar="ID", help="Accept a change, or a whole event. Repeats.")
@click.option("--note", metavar="TEXT", help="Why it is accepted.")
@click.option("--reopen", multiple=True, metavar="ID", help="Take an acceptance back. Repeats.")
@db_option
@full_option
@click.option("--strict", is_flag=True, help="Count suspected changes as findings.")
@json_option
def changes(full: bool, strict: bool, json_file: str | None, **options: Any) -> None:
    """Find where each series in the history changed.

    The exit status is 1 if a change for the worse is open.

    \b
    Examples:
      jitlap changes
      jitlap changes --accept 3fa9c1d2e0 --note "the price of the overflow fix"
    """
    from jitlap.api.history.changes import changes as job
    from jitlap.cli.output import Output
    from jitlap.report.changes import show_changes

    output, answer = Output(json_file), job(**options)
    output.json(answer)
    show_changes(output.console, answer, full)
    sys.exit(0 if options["accept"] or options["reopen"] else answer.exit_status(strict))
