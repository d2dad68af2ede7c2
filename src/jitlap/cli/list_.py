import os
from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import case_options, chosen, json_option

_KINDS = ("workloads", "backends", "formats")


@click.command("list")
@click.argument("what", shell_complete=completion.files, required=False, metavar="[workloads|backends|formats|SUITE]")
@case_options
@json_option
def list_(what: str | None, json_file: str | None, **options: Any) -> None:
    """List workloads, backends, formats or a suite's cases.

    Listing a suite also reports every mistake in it.

    \b
    Examples:
      jitlap list
      jitlap list suite.yaml -k bert
    """
    from jitlap.api import catalog
    from jitlap.cli.output import Output
    from jitlap.cli.tables import listings
    from jitlap.worker.errors import suggest

    output = Output(json_file)
    if what and what not in _KINDS and what.isalpha() and not os.path.exists(what):
        raise click.UsageError(f"{what!r} is not a suite file or a thing to list. {suggest(what, _KINDS)}")
    if what in _KINDS and any(options.values()):
        raise click.UsageError(f"-w, -b, --set and -k choose cases. Leave them out to list {what}")
    if what not in (None, *_KINDS) or any(options.values()):
        cases = catalog.list_cases(what, **chosen(options))
        output.json({"cases": cases})
        listings.show_cases(output.console, cases)
        return
    answer: dict[str, Any] = {}
    if what in (None, "workloads"):
        answer["workloads"] = catalog.list_workloads()
        listings.show_workloads(output.console, answer["workloads"])
    if what is None:
        output.console.print()
    if what in (None, "backends"):
        answer["backends"] = catalog.list_backends()
        listings.show_plugins(output.console, "backend", answer["backends"])
    if what == "formats":
        answer["formats"] = catalog.list_formats()
        listings.show_plugins(output.console, "format", answer["formats"])
    output.json(answer)
