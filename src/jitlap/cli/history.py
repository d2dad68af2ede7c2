from typing import Any

import click

from jitlap.cli.options import db_option, full_option, json_option, keyword_option, series_options


@click.command()
@click.argument("cases", nargs=-1, metavar="[TEXT]...")
@keyword_option
@series_options
@click.option("--last", type=int, metavar="N", help="Keep the newest N runs or points.")
@db_option
@full_option
@json_option
def history(
    cases: tuple[str, ...], keywords: tuple[str, ...], full: bool, json_file: str | None, **options: Any
) -> None:
    """List the stored runs, or show the series of the cases with TEXT in their name.

    \b
    Examples:
      jitlap history
      jitlap history resnet50 --metric peak_memory
    """
    from jitlap.api.history.browse import history as job
    from jitlap.cli.output import Output
    from jitlap.cli.tables.history import show_history

    output, answer = Output(json_file), job([*cases, *keywords], **options)
    output.json(answer)
    show_history(output.console, answer, full)
