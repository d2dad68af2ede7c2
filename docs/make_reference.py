"""Writes reference.md from the commands, the settings, the public names and the docstrings of the formats."""

import ast
import inspect
import itertools
from importlib import import_module
from pathlib import Path

import click

import jitlap
from jitlap.cli.main import main
from jitlap.pipeline.request import JobOptions
from jitlap.suite.settings import GROUPS, SETTINGS

FORMATS = {
    "A run's folder": "store.run_folder",
    "A run": "record.job",
    "A result": "record.result",
    "An A/B": "jobs.ab.record",
    "A bisection": "jobs.bisect.record",
    "A replay": "jobs.replay.record",
    "A difference in kernels": "record.kernels",
    "A replay's reference": "record.kernel_reference",
    "A profile": "jobs.profile.record",
    "A reduction": "jobs.reduce.record",
    "Answers from the history": "record.changes",
    "The server's API": "record.board",
    "The history's tables": "store.history.schema",
    "The artifact store": "store.artifacts",
    "A pack": "record.pack",
}


def python_name(name):
    member = getattr(jitlap, name)
    call = ""
    if inspect.isfunction(member) or hasattr(member, "__dataclass_fields__"):
        signature = inspect.signature(member)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        call = signature.replace(parameters=bare, return_annotation=signature.empty)
    listed = "\n".join(members(member)) if name in ("Backend", "Format") else ""
    return f"### `jitlap.{name}{call}`\n\n{inspect.getdoc(member)}\n\n{listed}".rstrip()


def members(base):
    """The attributes and methods of a base class that have a docstring."""
    for node, following in itertools.pairwise([*ast.parse(inspect.getsource(base)).body[0].body, None]):
        if isinstance(node, ast.AnnAssign) and isinstance(following, ast.Expr):
            name, text = node.target.id, following.value.value
        elif isinstance(node, ast.FunctionDef):
            name, text = f"{node.name}({', '.join(own.arg for own in node.args.args[1:])})", ast.get_docstring(node)
        else:
            continue
        if text and not name.startswith("_"):
            yield f"- `{name}`: {' '.join(text.split())}"


def commands():
    for name, command in main.commands.items():
        inner = getattr(command, "commands", None)
        yield from (
            ((f"{name} {word}", subcommand) for word, subcommand in inner.items()) if inner else [(name, command)]
        )


def reference():
    top = click.Context(main, info_name="jitlap", terminal_width=100, help_option_names=[])
    settings = SETTINGS | {f"{prefix}.NAME": setting for prefix, setting in GROUPS.items()}
    parts = [
        "# Reference",
        "`docs/make_reference.py` writes this page from the code.",
        "## Settings",
        "They are the same in suite files, `--set` and records. Of `param` and `opt` values, JSON numbers are numbers.",
        "\n".join(["| key | meaning |", "|---|---|", *(f"| `{k}` | {s.description} |" for k, s in settings.items())]),
        "## Commands",
    ]
    for name, command in commands():
        parts += [f"### `jitlap {name}`", f"```text\n{command.get_help(click.Context(command, top, name))}\n```"]
    shared = f"### The jobs' `options`\n\n{inspect.getdoc(JobOptions)}"
    parts += ["## Python", shared, *map(python_name, jitlap.__all__), "## Formats"]
    for title, module in FORMATS.items():
        parts += [f"### {title}", import_module(f"jitlap.{module}").__doc__.partition("\n\n")[2].strip()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
