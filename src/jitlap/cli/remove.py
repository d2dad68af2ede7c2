from typing import Any

import click

from jitlap.cli.options import db_option, json_option


@click.command()
@click.argument("runs", nargs=-1, metavar="[ID]...")
@click.option("--file", "files", multiple=True, metavar="FILE", help="All that was imported under this name. Repeats.")
@click.option("--undo", is_flag=True, help="Put them back.")
@click.option("--dry-run", is_flag=True, help="Show which runs, and change nothing.")
@db_option
@json_option
def remove(json_file: str | None, **options: Any) -> None:
    """Take bad runs or imports out of the history.

    \b
    Examples:
      jitlap remove 20261226-124254-058f06
      jitlap remove --file old-results.csv --dry-run
    """
    from jitlap.api.history.remove import remove as job
    from jitlap.cli.output import Output
    from jitlap.cli.tables.storage import show_removed

    output, answer = Output(json_file), job(**options)
    output.json(answer)
    show_removed(output.console, answer)
