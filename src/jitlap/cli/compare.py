import sys
from typing import Any

import click

from jitlap.cli.options import db_option, full_option, hardware_option, json_option, keyword_option, margin_option


@click.command()
@click.argument("sides", nargs=-1, metavar="[[BASE] HEAD]")
@keyword_option
@margin_option
@hardware_option
@db_option
@full_option
@click.option("--strict", is_flag=True, help="Count unsure and vanished cases as findings.")
@json_option
def compare(sides: tuple[str, ...], full: bool, strict: bool, json_file: str | None, **options: Any) -> None:
    """Compare two runs, commits or branches of the history.

    HEAD is by default what is checked out, and BASE its merge base with the main branch.

    \b
    Examples:
      jitlap compare
      jitlap compare v1.2 my-branch
    """
    from jitlap.api.history.compare import compare as job
    from jitlap.cli.output import Output
    from jitlap.cli.tables.history import show_compared

    if len(sides) > 2:
        raise click.UsageError(f"there are {len(sides)} sides, and a comparison has two")
    output, answer = Output(json_file), job(*(None, None, *sides)[-2:], **options)
    output.json(answer)
    show_compared(output.console, answer, full)
    sys.exit(answer.exit_status(strict))
