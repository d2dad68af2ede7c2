import sys
from typing import Any

import click

import jitlap
from jitlap.cli.options import (
    answers,
    db_option,
    full_option,
    hardware_option,
    keyword_option,
    margin_option,
    strict_option,
)
from jitlap.cli.output import Output


@click.command()
@click.argument("sides", nargs=-1, metavar="[[BASE] HEAD]")
@keyword_option
@margin_option
@hardware_option
@db_option
@full_option
@strict_option("unsure and vanished cases")
@answers
def compare(out: Output, sides: tuple[str, ...], strict: bool, **options: Any) -> None:
    """Compare two runs, commits or branches of the history.

    HEAD is by default what is checked out, and BASE its merge base with the main branch.

    \b
    Examples:
      jitlap compare
      jitlap compare v1.2 my-branch
    """
    from jitlap.cli.tables.history import show_compared

    if len(sides) > 2:
        raise click.UsageError(f"there are {len(sides)} sides, and a comparison has two")
    answer = out.json(jitlap.compare(*(None, None, *sides)[-2:], **options))
    show_compared(out.console, answer, out.full)
    sys.exit(answer.exit_status(strict))
