from typing import Any

import click

import jitlap
from jitlap.cli.options import answers, db_option, full_option, keyword_option, series_options
from jitlap.cli.output import Output


@click.command()
@click.argument("cases", nargs=-1, metavar="[TEXT]...")
@keyword_option
@series_options
@click.option("--last", type=int, metavar="N", help="Keep the newest N runs or points.")
@db_option
@full_option
@answers
def history(out: Output, cases: tuple[str, ...], keywords: tuple[str, ...], **options: Any) -> None:
    """List the stored runs, or show the series of the cases with TEXT in their name.

    \b
    Examples:
      jitlap history
      jitlap history resnet50 --metric peak_memory
    """
    from jitlap.cli.tables.history import show_history

    answer = out.json(jitlap.history([*cases, *keywords], **options))
    show_history(out.console, answer, out.full)
