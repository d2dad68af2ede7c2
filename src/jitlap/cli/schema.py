import json

import click

from jitlap.cli.options import json_option


@click.command()
@json_option
def schema(json_file: str | None) -> None:
    """Print the JSON Schema of suite files.

    \b
    Example:
      jitlap schema --json jitlap.schema.json
    """
    from jitlap.api.starters.init import suite_schema
    from jitlap.cli.output import Output

    if json_file is None:
        click.echo(json.dumps(suite_schema(), indent=2))
    Output(json_file).json(suite_schema())
