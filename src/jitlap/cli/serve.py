import contextlib
from typing import Any

import click

from jitlap.cli.options import dashboard_options, json_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Whoever can reach it can read the history.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@dashboard_options
@json_option
def serve(json_file: str | None, **options: Any) -> None:
    """Show the dashboard live from the history, with a JSON API.

    \b
    Example:
      jitlap serve --db postgresql://reader@db.example.com/benchmarks
    """
    from jitlap.cli.output import Output
    from jitlap.dashboard.server import serve as job
    from jitlap.report.layout import show

    output = Output(json_file)

    def announce(url: str) -> None:
        output.json({"url": url})
        show(output.console, f"Serving on {url} until Ctrl-C")

    with contextlib.suppress(KeyboardInterrupt):
        job(on_start=announce, **options)
