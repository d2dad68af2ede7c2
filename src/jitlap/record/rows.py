"""The history as a flat table, with a row for each metric of each result."""

from typing import Any

from jitlap.record.case import Settings

Row = dict[str, Any]
"""One of the history has every key of `COLUMNS`, the case's other settings and, if they were asked for, `samples`."""

RUN_COLUMNS = ("run", "time", "commit", "branch", "dirty", "suite", "machine", "cpu", "cores", "gpu")
MAIN_SETTINGS = ("workload", "backend", "device", "precision")
FIGURE_COLUMNS = ("compiler", "status", "reason", "metric", "value", "unit", "better")
COLUMNS = (*RUN_COLUMNS, "case", *MAIN_SETTINGS, *FIGURE_COLUMNS)

_NO_SETTINGS = {*RUN_COLUMNS, "case", *FIGURE_COLUMNS, "samples", "process", ""}


def is_setting(column: str) -> bool:
    return column not in _NO_SETTINGS


def settings_of(row: Row) -> Settings:
    return {name: value for name, value in row.items() if is_setting(name) and value is not None}
