import sys
from typing import Any

import click

import jitlap
from jitlap.cli.options import (
    answers,
    db_option,
    full_option,
    keyword_option,
    margin_option,
    series_options,
    strict_option,
)
from jitlap.cli.output import Output


@click.command()
@keyword_option
@series_options
@margin_option
@click.option("--accept", multiple=True, metavar="ID", help="Accept a change, or a whole event. Repeats.")
@click.option("--note", metavar="TEXT", help="Why it is accepted.")
@click.option("--reopen", multiple=True, metavar="ID", help="Take an acceptance back. Repeats.")
@db_option
@full_option
@strict_option("suspected changes")
@answers
def changes(out: Output, strict: bool, **options: Any) -> None:
    """Find where each series in the history changed.

    The exit status is 1 if a change for the worse is open.

    \b
    Examples:
      jitlap changes
      jitlap changes --accept 3fa9c1d2e0 --note "the price of the overflow fix"
    """
    from jitlap.report.changes import show_changes

    answer = out.json(jitlap.changes(**options))
    show_changes(out.console, answer, out.full)
    sys.exit(0 if options["accept"] or options["reopen"] else answer.exit_status(strict))
