import shlex

import click

from jitlap.cli.options import json_option


@click.command()
@click.argument("suite", default="suite.yaml")
@json_option
def init(suite: str, json_file: str | None) -> None:
    """Write a starter suite file, and its schema for editors.

    \b
    Example:
      jitlap init nightly.yaml
    """
    from jitlap.api import init as job
    from jitlap.cli.output import Output
    from jitlap.report.layout import show

    output, files = Output(json_file), [str(path) for path in job.init(suite)]
    output.json({"files": files})
    show(output.console, f"Wrote {' and '.join(files)}. Next: jitlap run {shlex.quote(suite)}")
