import sys
from typing import Any

import click

from jitlap.cli.options import backend_option, chosen, json_option, set_option


@click.command()
@backend_option
@set_option
@json_option
def doctor(json_file: str | None, **options: Any) -> None:
    """Say which backends and devices work here, and how to mend the rest.

    It sends a small model through each. The exit status is 3 if one that -b names does not work.

    \b
    Examples:
      jitlap doctor
      jitlap doctor -b tinygrad --set python=nightly/bin/python
    """
    from jitlap.api import doctor as job
    from jitlap.cli.output import Output
    from jitlap.report.listings import show_health
    from jitlap.report.progress import showing

    output = Output(json_file)
    with showing(output.progress) as progress:
        health = job.doctor(progress=progress, **chosen(options))
    output.json(health)
    show_health(output.console, health)
    named = {item.backend for item in health.backends} if options["backends"] else set()
    sys.exit(3 if named - {item.backend for item in health.backends if item.status == "ok"} else 0)
