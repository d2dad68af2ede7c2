"""Checks the settings of a command case against each other."""

from collections.abc import Mapping
from typing import TypeVar

from jitlap.record.case import BOUNDS, COMMAND_GROUPS, spell
from jitlap.suite import shell_line
from jitlap.suite.draft import Problems, WrittenValue
from jitlap.worker.clock import LATENCY
from jitlap.worker.errors import suggest

T = TypeVar("T")

_FILLED = ("command", "setup", "cwd", "expect", "artifacts", "format_file", "env.")
_FILLERS = ("workload", "backend", "device", "target", "precision", "threads", "python", "param.", "opt.", "env.")


def fillers(settings: Mapping[str, T]) -> dict[str, T]:
    """The settings that a placeholder can stand for."""
    return {key: value for key, value in settings.items() if key.startswith(_FILLERS)}


def check(entries: dict[str, WrittenValue], problems: Problems) -> set[str]:
    """Reports mistakes, and returns the settings that placeholders use."""
    known, used = fillers(entries), set()
    metrics = [key.removeprefix("metric.") for key in entries if key.startswith("metric.")] or [LATENCY]
    for key, entry in entries.items():
        prefix, _, name = key.partition(".")
        if key == "format_file" and "format" not in entries:
            problems.add(entry.place, "format_file needs the file's format. Set format too")
        # A format's metrics show only later.
        if prefix in (*COMMAND_GROUPS, *BOUNDS) and name not in metrics and "format" not in entries:
            problems.add(entry.place, f"{key} names no metric of this command. {suggest(name, metrics)}")
        for placeholder in shell_line.placeholders(spell(entry.value)) if key.startswith(_FILLED) else []:
            if filled := shell_line.key_of(placeholder, known):
                used.add(filled)
            elif placeholder.startswith(("param.", "opt.", "env.")):
                advice = suggest(placeholder, known) if known else f"Set {placeholder}"
                problems.add(entry.place, f"{key} uses {{{placeholder}}}, which has no value. {advice}")
        if key in ("command", "setup"):
            try:
                shell_line.fill(
                    spell(entry.value), {"python": ""} | {name: setting.value for name, setting in known.items()}
                )
            except ValueError as error:
                problems.add(entry.place, f"{key} {error}")
    return used
