"""Options that several commands share."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from jitlap.record.units import parse_bytes, parse_seconds

Command = TypeVar("Command", bound=Callable[..., Any])


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


TIME = _Parsed("time", parse_seconds)
SIZE = _Parsed("size", parse_bytes)


def _writable(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """Checked before the job, so that a slip in the path does not cost an hour's results."""
    if path is None or path == "-":
        return path
    nearest = os.path.abspath(path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    is_the_file = nearest == os.path.abspath(path)
    if os.path.isdir(nearest) == is_the_file or not os.access(nearest, os.W_OK):
        raise click.BadParameter(f"{path!r} cannot be written as a file. Give another path, or - for stdout")
    return path


json_option = click.option(
    "--json", "json_file", metavar="FILE", callback=_writable, help="Also write the answer as JSON. - is stdout."
)
backend_option = click.option(
    "-b", "--backend", "backends", multiple=True, metavar="NAMES", help="Compilers. Repeats, and takes a comma list."
)
set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=V1,V2", help=r"A setting, or a matrix axis. \, is a comma."
)


def case_options(command: Command) -> Command:
    workloads = click.option(
        "-w", "--workload", "workloads", multiple=True, metavar="NAMES", help="Models. Repeats, and takes a comma list."
    )
    keywords = click.option(
        "-k", "keywords", multiple=True, metavar="TEXT", help="Keep the cases with TEXT in their name."
    )
    return workloads(backend_option(set_option(keywords(command))))


def chosen(options: dict[str, Any]) -> dict[str, Any]:
    """The options as the Python functions take them."""
    from jitlap.suite import flags

    parsers: dict[str, Callable[[Any], Any]] = {
        "workloads": flags.names,
        "backends": flags.names,
        "pass_env": flags.names,
        "settings": flags.assignments,
    }
    return {name: parsers[name](value) if name in parsers else value for name, value in options.items()}
