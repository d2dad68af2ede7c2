import sys
from typing import Any

import click

import jitlap
from jitlap.cli.options import TIME, answers, backend_option, chosen, set_option
from jitlap.cli.output import Output


@click.command()
@backend_option
@set_option
@click.option("--noise", is_flag=True, help="Say instead what size of change this machine can resolve, and how soon.")
@click.option("--budget", type=TIME, default="20s", show_default=True, help="Time to measure the noise for.")
@answers
def doctor(out: Output, noise: bool, budget: float, **options: Any) -> None:
    """Say which backends and devices work here, and how to mend the rest.

    It sends a small model through each. The exit status is 3 if one that -b names does not work.

    \b
    Examples:
      jitlap doctor
      jitlap doctor -b tinygrad --set python=nightly/bin/python
      jitlap doctor --noise
    """
    from jitlap.cli.tables.listings import show_health
    from jitlap.cli.tables.noise import show_noise

    if noise:
        measured = out.json(out.following(jitlap.noise, budget=budget, **chosen(options)))
        show_noise(out.console, measured)
        sys.exit(0 if all(case.resolves for case in measured.noise) else 3)
    health = out.json(out.following(jitlap.doctor, **chosen(options)))
    show_health(out.console, health)
    named = {tried.backend for tried in health.backends} if options["backends"] else set()
    sys.exit(3 if named - {tried.backend for tried in health.backends if tried.status == "ok"} else 0)
