"""Options that several commands share."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from jitlap.cli import completion
from jitlap.cli.completion import files
from jitlap.cli.output import REPORTS, Output
from jitlap.record.units import parse_age, parse_bytes, parse_quota, parse_seconds, parse_share

Command = TypeVar("Command", bound=Callable[..., Any])

WORDS = "jitlap.words"


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _Line(click.types.StringParamType):
    """A variable has one value on each line, since a value may have spaces."""

    envvar_list_splitter = "\n"


LINE = _Line()
TIME = _Parsed("time", parse_seconds)
SIZE = _Parsed("size", parse_bytes)
AGE = _Parsed("time", parse_age)
QUOTA = _Parsed("size", parse_quota)
SHARE = _Parsed("percent", parse_share)


def writable(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """Checked before the job, so that a slip in the path does not cost an hour's results."""
    if path is None or path == "-":
        return path
    nearest = os.path.abspath(path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    is_the_file = nearest == os.path.abspath(path)
    if os.path.isdir(nearest) == is_the_file or not os.access(nearest, os.W_OK):
        raise click.BadParameter(f"{path!r} cannot be written as a file. Give another path, or - for stdout")
    from jitlap.store.files import refuse_to_replace_input

    refuse_to_replace_input(Path(path))
    named = (part for word in ctx.meta.get(WORDS, ()) for part in re.split("[=,]", word))
    is_a_name = os.path.isfile(path) or (not is_the_file and "." in os.path.basename(path))
    if is_a_name and sum(os.path.realpath(part) == os.path.realpath(path) for part in named) > 1:
        raise click.BadParameter(f"{path!r} is named twice in this command, so it would be lost. Give another path")
    return path


def answers(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --json, and gives the command its `Output` as the first argument."""

    @click.option(
        "--json",
        metavar="FILE",
        shell_complete=files,
        callback=writable,
        help="Also write the answer as JSON. - is stdout.",
    )
    @functools.wraps(command)
    def with_output(json: str | None, full: bool = False, **options: Any) -> None:
        command(Output(json, full), **options)

    return with_output


full_option = click.option("--full", is_flag=True, help="Show everything, and fold nothing.")
db_option = click.option(
    "--db", metavar="URL", help="The history: a URL or a SQLite file.  [default: JITLAP_DB, or .jitlap/history.db]"
)
keyword_option = click.option(
    "-k",
    "keywords",
    multiple=True,
    metavar="TEXT",
    help="Keep the cases with TEXT in their name. ^ and $ mark its ends.",
)
backend_option = click.option(
    "-b",
    "--backend",
    "backends",
    shell_complete=completion.backends,
    multiple=True,
    metavar="NAMES",
    help="Compilers. Repeats, and takes a comma list.",
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=V1,V2",
    shell_complete=completion.settings,
    help=r"A setting, or a matrix axis. \, is a comma.",
)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


case_options = _together(
    click.option(
        "-w",
        "--workload",
        "workloads",
        shell_complete=completion.workloads,
        multiple=True,
        metavar="NAMES",
        help="Models. Repeats, and takes a comma list.",
    ),
    backend_option,
    click.option("--command", multiple=True, metavar="LINE", help="A shell line to measure, in place of a model."),
    click.option("--metric", multiple=True, metavar="NAME=PATTERN", help="A figure that it prints. {} is the number."),
    click.option("--expect", multiple=True, metavar="TEXT", help="Text that it must print."),
    click.option("--build", multiple=True, metavar="LINE", help="A shell line that builds each git checkout."),
    set_option,
    keyword_option,
    click.option("--size", metavar="NAME", help="One of the suite's sizes.  [default: its first]"),
)
side_options = _together(
    click.option(
        "--base",
        multiple=True,
        metavar="KEY=VALUE",
        shell_complete=completion.settings,
        help="A setting of the side before the change. Repeats.",
    ),
    click.option(
        "--head",
        multiple=True,
        metavar="KEY=VALUE",
        shell_complete=completion.settings,
        help="A setting of the side after the change. Repeats.",
    ),
)
child_options = _together(
    click.option("--max-memory", type=SIZE, help="Memory that a case may take.  [default: 90% of what is free]"),
    click.option("--pass-env", multiple=True, metavar="NAMES", help="More variables that workers may see."),
)
artifacts_option = click.option(
    "--artifacts", metavar="URL", help="A folder or a bucket for runs' files.  [default: JITLAP_ARTIFACTS]"
)
place_options = _together(db_option, artifacts_option)
slots_option = click.option(
    "--slots",
    metavar="SLOTS",
    help="Run cases side by side: on N sets of cores, on 0-3,4-7, or on each cuda or rocm GPU.",
)
tls_option = click.option(
    "--tls",
    metavar="FILE",
    shell_complete=files,
    help="A file of `jitlap certificates`.  [default: JITLAP_TLS]",
)
lab_options = _together(
    slots_option,
    click.option("--part", metavar="N/TOTAL", help="Run only this share of the cases, such as 2/5."),
    click.option("--cluster", metavar="ADDRESS", help="Send each case to an agent of this scheduler."),
    tls_option,
)
margin_option = click.option(
    "--margin", type=SHARE, default="2%", show_default=True, help="A smaller change counts as none."
)
hardware_option = click.option("--any-hardware", is_flag=True, help="Take all machines to be alike.")
_branch_option = click.option("--branch", metavar="NAME", help="The branch to follow.  [default: the main one]")
series_options = _together(
    click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Keep this metric. Repeats."),
    _branch_option,
    hardware_option,
)
dashboard_options = _together(
    _branch_option,
    margin_option,
    hardware_option,
    click.option("--commit-url", metavar="URL", help="A commit's web page, with {} for its id.  [default: by origin]"),
    place_options,
)
verdict_options = _together(
    margin_option,
    click.option("--budget", type=TIME, help="Time to measure a case for, at most.  [default: 60s, or five pairs]"),
)


def _report(name: str, what: str) -> Callable[[Command], Command]:
    """`Output` takes these from the context, so no command has to hand them on."""

    def keep(ctx: click.Context, param: click.Parameter, path: str | None) -> None:
        if path == "-":
            raise click.BadParameter("it takes a file. Only --json can go to stdout")
        ctx.meta.setdefault(REPORTS, {})[name] = writable(ctx, param, path)

    return click.option(
        f"--{name}",
        metavar="FILE",
        shell_complete=files,
        callback=keep,
        expose_value=False,
        help=f"Also write {what}.",
    )


report_options = _together(
    _report("html", "one page that needs nothing else"), _report("markdown", "Markdown"), _report("junit", "JUnit XML")
)
suite_argument = click.argument("suite", shell_complete=files, required=False)
job_options = _together(
    child_options,
    place_options,
    click.option("--resume", is_flag=False, flag_value="", metavar="[ID]", help="Go on with an unfinished one."),
    report_options,
    answers,
)


def strict_option(what: str) -> Callable[[Command], Command]:
    return click.option("--strict", is_flag=True, help=f"Count {what} as findings.")


def chosen(options: dict[str, Any]) -> dict[str, Any]:
    """The options as the Python functions take them."""
    from jitlap.suite import flags

    arguments = dict(options)
    arguments |= {
        name: flags.names(arguments[name]) for name in ("workloads", "backends", "pass_env") if name in arguments
    }
    arguments |= {name: flags.side(arguments[name], f"--{name}") for name in ("base", "head") if name in arguments}
    settings = arguments["settings"] = flags.assignments(arguments["settings"])
    whole = [(key, value) for key in ("command", "expect", "build") for value in arguments.pop(key, ())]
    patterns = flags.pairs(arguments.pop("metric", ()), "--metric", "NAME=PATTERN, such as 'latency=took {} ms'")
    for key, value in [*whole, *((f"metric.{name}", pattern) for name, pattern in patterns)]:
        settings.setdefault(key, []).append(value)
    return arguments
