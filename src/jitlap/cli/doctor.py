import sys
from typing import Any

import click

from jitlap.cli.options import TIME, backend_option, chosen, json_option, set_option


@click.command()
@backend_option
@set_option
@click.option("--noise", is_flag=True, help="Say instead what size of change this machine can resolve, and how soon.")
@click.option("--budget", type=TIME, default="20s", show_default=True, help="Time to measure the noise for.")
@json_option
def doctor(noise: bool, budget: float, json_file: str | None, **options: Any) -> None:
    """Say which backends and devices work here, and how to mend the rest.

    It sends a small model through each. The exit status is 3 if one that -b names does not work.

    \b
    Examples:
      jitlap doctor
      jitlap doctor -b tinygrad --set python=nightly/bin/python
      jitlap doctor --noise
    """
    from jitlap.api import doctor as job
    from jitlap.cli.output import Output
    from jitlap.cli.progress import showing
    from jitlap.cli.tables.listings import show_health
    from jitlap.cli.tables.noise import show_noise
    from jitlap.jobs.ab.noise import noise as measure_noise

    output = Output(json_file)
    if noise:
        with showing(output.progress) as progress:
            measured = measure_noise(budget=budget, progress=progress, **chosen(options))
        output.json(measured)
        show_noise(output.console, measured)
        sys.exit(0 if all(case.resolves for case in measured.noise) else 3)
    with showing(output.progress) as progress:
        health = job.doctor(progress=progress, **chosen(options))
    output.json(health)
    show_health(output.console, health)
    named = {item.backend for item in health.backends} if options["backends"] else set()
    sys.exit(3 if named - {item.backend for item in health.backends if item.status == "ok"} else 0)
