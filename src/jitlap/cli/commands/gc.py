from typing import Any

import click

import jitlap
from jitlap.cli.options import AGE, QUOTA, answers, place_options
from jitlap.cli.output import Output


@click.command()
@click.option("--older-than", type=AGE, help="Remove runs that are older than this, such as 90d.")
@click.option("--max-size", type=QUOTA, help="Remove the oldest runs until the rest fit in this, such as 50GB.")
@click.option("--keep", multiple=True, metavar="ID", help="A run that must stay. Repeats.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and remove nothing.")
@place_options
@answers
def gc(out: Output, **options: Any) -> None:
    """Free the space that old run folders and artifacts take.

    The history keeps every figure and sample.

    \b
    Example:
      jitlap gc --older-than 90d --max-size 50GB --artifacts s3://lab/jitlap --db history.db
    """
    from jitlap.cli.tables.storage import show_collected

    answer = out.json(jitlap.gc(**options))
    show_collected(out.console, answer)
