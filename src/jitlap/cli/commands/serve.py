import contextlib
from typing import Any

import click

import jitlap
from jitlap.cli.options import answers, dashboard_options
from jitlap.cli.output import Output


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Whoever can reach it can read the history.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@dashboard_options
@answers
def serve(out: Output, **options: Any) -> None:
    """Show the dashboard live from the history, with a JSON API.

    \b
    Example:
      jitlap serve --db postgresql://reader@db.example.com/benchmarks
    """

    def announce(url: str) -> None:
        out.json({"url": url})
        out.say(f"Serving on {url} until Ctrl-C")

    with contextlib.suppress(KeyboardInterrupt):
        jitlap.serve(on_start=announce, **options)
