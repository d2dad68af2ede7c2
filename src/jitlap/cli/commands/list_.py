import os
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, case_options, chosen
from jitlap.cli.output import Output

_KINDS = ("workloads", "backends", "formats")


@click.command("list")
@click.argument("what", shell_complete=completion.files, required=False, metavar="[workloads|backends|formats|SUITE]")
@case_options
@answers
def list_(out: Output, what: str | None, **options: Any) -> None:
    """List workloads, backends, formats or a suite's cases.

    Listing a suite also reports every mistake in it.

    \b
    Examples:
      jitlap list
      jitlap list suite.yaml -k bert
    """
    from jitlap.cli.tables import listings
    from jitlap.worker.errors import suggest

    if what and what not in _KINDS and what.isalpha() and not os.path.exists(what):
        raise click.UsageError(f"{what!r} is not a suite file or a thing to list. {suggest(what, _KINDS)}")
    if what in _KINDS and any(options.values()):
        raise click.UsageError(f"-w, -b, --set and -k choose cases. Leave them out to list {what}")
    if what not in (None, *_KINDS) or any(options.values()):
        cases = jitlap.list_cases(what, **chosen(options))
        out.json({"cases": cases})
        listings.show_cases(out.console, cases)
        return
    answer: dict[str, Any] = {}
    if what in (None, "workloads"):
        answer["workloads"] = jitlap.list_workloads()
        listings.show_workloads(out.console, answer["workloads"])
    if what is None:
        out.console.print()
    if what in (None, "backends"):
        answer["backends"] = jitlap.list_backends()
        listings.show_plugins(out.console, "backend", answer["backends"])
    if what == "formats":
        answer["formats"] = jitlap.list_formats()
        listings.show_plugins(out.console, "format", answer["formats"])
    out.json(answer)
