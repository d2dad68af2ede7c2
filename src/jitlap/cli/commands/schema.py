import json

import click

import jitlap
from jitlap.cli.options import answers
from jitlap.cli.output import Output


@click.command()
@answers
def schema(out: Output) -> None:
    """Print the JSON Schema of suite files.

    \b
    Example:
      jitlap schema --json jitlap.schema.json
    """
    answer = out.json(jitlap.suite_schema())
    if out.json_file is None:
        click.echo(json.dumps(answer, indent=2))
