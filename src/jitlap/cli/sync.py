import sys
from typing import Any

import click

from jitlap.cli.options import json_option, place_options


@click.command()
@place_options
@click.option("--bundles", is_flag=True, help="Also carry bundles between the cache and the artifact store.")
@json_option
def sync(json_file: str | None, **options: Any) -> None:
    """Push this folder's runs to the artifact store, and store the runs of both in the history.

    \b
    Example:
      jitlap sync --db postgresql://ci@db.example.com/benchmarks --artifacts s3://lab/jitlap
    """
    from jitlap.api.artifacts.sync import sync as job
    from jitlap.cli.output import Output
    from jitlap.cli.tables.storage import show_synced

    output, answer = Output(json_file), job(**options)
    output.json(answer)
    show_synced(output.console, answer)
    sys.exit(3 if answer.problems else 0)
