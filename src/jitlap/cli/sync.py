import sys

import click

from jitlap.cli.options import db_option, json_option


@click.command()
@db_option
@json_option
def sync(db: str | None, json_file: str | None) -> None:
    """Store the finished runs of this folder that the history lacks.

    \b
    Example:
      jitlap sync --db postgresql://ci@db.example.com/benchmarks
    """
    from jitlap.api.history import sync as job
    from jitlap.cli.output import Output
    from jitlap.report.imports import show_synced

    output, answer = Output(json_file), job(db=db)
    output.json(answer)
    show_synced(output.console, answer)
    sys.exit(3 if answer.problems else 0)
