"""Starts a suite file."""

import json
import os
from importlib import resources
from pathlib import Path
from typing import Any

from jitlap.suite.schema import schema
from jitlap.text.errors import InputError

_SCHEMA_FILE = "jitlap.schema.json"


def init(path: str | os.PathLike[str] = "suite.yaml") -> list[Path]:
    """Writes a starter suite, and beside it the schema that editors check it with. Returns the two paths."""
    suite = Path(path)
    starter = resources.files("jitlap.suite").joinpath("starter.yaml").read_text("utf-8")
    if os.path.lexists(suite):
        raise InputError(f"{suite}: is already there. Give another name, as in: jitlap init other.yaml")
    try:
        suite.parent.mkdir(parents=True, exist_ok=True)
        with suite.open("x", encoding="utf-8") as file:
            file.write(f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{starter}")
        (suite.parent / _SCHEMA_FILE).write_text(json.dumps(schema(), indent=2) + "\n", "utf-8")
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}. Give another path") from None
    return [suite, suite.parent / _SCHEMA_FILE]


def suite_schema() -> dict[str, Any]:
    """The JSON Schema of suite files, with the backends that are registered here."""
    return schema()
