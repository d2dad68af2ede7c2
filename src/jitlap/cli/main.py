"""The `jitlap` command. Each subcommand imports its job only when it runs, which keeps `--help` quick."""

import atexit
import errno
import gc
import os
import signal
import sys
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from jitlap import __version__, _on_command_line
from jitlap.cli import commands
from jitlap.cli.options import WORDS
from jitlap.errors import InputError, JitlapError
from jitlap.text.printable import inert, printable

_YOUNG_OBJECTS = 100_000  # with the usual 700, sweeps take a quarter of the time of the imports
_ADVICE = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, as `jitlap gc` and `jitlap cache --clear` do"
    ),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Use a place that you may write to"),
}


_TASKS = {
    "Start here": ("run", "ab", "reduce", "changes", "report", "doctor"),
    "Find the cause": ("bisect", "replay", "profile", "show"),
    "Set up suites and CI": ("init", "list", "schema", "publish", "merge"),
    "Keep a history": ("history", "compare", "serve", "import", "export", "remove", "sync"),
    "Use other machines": ("pack", "scheduler", "agent", "agents", "certificates"),
    "Free disk space": ("gc", "cache"),
}


class _Jitlap(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width, placed = max(map(len, self.commands)), {name for names in _TASKS.values() for name in names}
        for task, names in (_TASKS | {"Other commands": tuple(sorted(self.commands.keys() - placed))}).items():
            if rows := [(name.ljust(width), self.commands[name].get_short_help_str(100)) for name in names]:
                with formatter.section(task):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # how CI services cancel a job
        for stream in (sys.stdout, sys.stderr):
            if reconfigure := getattr(stream, "reconfigure", None):
                reconfigure(errors="replace")
        ctx.meta[WORDS] = list(ctx.args)
        ctx.call_on_close(partial(_on_command_line.reset, _on_command_line.set(True)))
        try:
            return super().invoke(ctx)
        except InputError as error:
            _leave(2, *error.problems)
        except JitlapError as error:
            _leave(3, str(error))
        except KeyboardInterrupt:
            _leave(130, "interrupted")
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            if isinstance(error, OSError) and error.strerror:
                _leave(3, _of_system(error))
            _leave(3, f"jitlap has a fault: {type(error).__name__}: {error}. `jitlap --debug ...` shows where")


def _of_system(error: OSError) -> str:
    place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    advice = _ADVICE.get(error.errno or 0, "Mend that, and try again")
    if not os.path.exists(os.curdir) or not os.stat(os.curdir).st_nlink:
        return "the working directory has been removed. Go to another folder"
    return ". ".join([f"{place}{error.strerror}", advice, *getattr(error, "__notes__", ())])


def _leave(status: int, *problems: str) -> None:
    for problem in problems:
        click.echo(inert(f"error: {printable(problem)}"), err=True)
    sys.exit(status)


def _commands() -> list[click.Command]:
    modules = (import_module(f"{commands.__name__}.{module.name}") for module in iter_modules(commands.__path__))
    every = [member for module in modules for member in vars(module).values() if isinstance(member, click.Command)]
    nested = [inner for command in every for inner in getattr(command, "commands", {}).values()]
    return [command for command in every if command not in nested]


@click.group(
    cls=_Jitlap,
    commands=_commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="jitlap %(version)s")
@click.option("--debug", is_flag=True, help="Show the traceback of a fault in jitlap itself.")
def main(debug: bool) -> None:
    """Run the same model through many ML compilers, check its outputs, time it, and compare.

    \b
    Example:
      jitlap run -w resnet50 -b eager,onnxruntime,openvino

    Exit status: 0 nothing found, 1 a finding, 2 bad input, 3 could not be done.
    """
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # spares a last sweep
