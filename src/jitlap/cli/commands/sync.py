import sys
from typing import Any

import click

import jitlap
from jitlap.cli.options import answers, place_options
from jitlap.cli.output import Output


@click.command()
@place_options
@click.option("--bundles", is_flag=True, help="Also carry bundles between the cache and the artifact store.")
@answers
def sync(out: Output, **options: Any) -> None:
    """Push this folder's runs to the artifact store, and store the runs of both in the history.

    \b
    Example:
      jitlap sync --db postgresql://ci@db.example.com/benchmarks --artifacts s3://lab/jitlap
    """
    from jitlap.cli.tables.storage import show_synced

    answer = out.json(jitlap.sync(**options))
    show_synced(out.console, answer)
    sys.exit(3 if answer.problems else 0)
