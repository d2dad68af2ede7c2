from typing import Any

import click

import jitlap
from jitlap.cli.options import answers, db_option
from jitlap.cli.output import Output


@click.command()
@click.argument("runs", nargs=-1, metavar="[ID]...")
@click.option("--file", "files", multiple=True, metavar="FILE", help="All that was imported under this name. Repeats.")
@click.option("--undo", is_flag=True, help="Put them back.")
@click.option("--dry-run", is_flag=True, help="Show which runs, and change nothing.")
@db_option
@answers
def remove(out: Output, **options: Any) -> None:
    """Take bad runs or imports out of the history.

    \b
    Examples:
      jitlap remove 20261226-124254-058f06
      jitlap remove --file old-results.csv --dry-run
    """
    from jitlap.cli.tables.storage import show_removed

    answer = out.json(jitlap.remove(**options))
    show_removed(out.console, answer)
