"""Writes reference.md from the commands, the settings and the public names."""

import inspect
from pathlib import Path

import click

import jitlap
from jitlap.cli.main import main
from jitlap.pipeline.request import JobOptions
from jitlap.suite.settings import GROUPS, SETTINGS


def python_name(name):
    member = getattr(jitlap, name)
    call = ""
    if inspect.isfunction(member) or hasattr(member, "__dataclass_fields__"):
        signature = inspect.signature(member)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        call = signature.replace(parameters=bare, return_annotation=signature.empty)
    return f"### `jitlap.{name}{call}`\n\n{inspect.getdoc(member)}"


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
    return "\n\n".join([*parts, "## Python", shared, *map(python_name, jitlap.__all__)]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
