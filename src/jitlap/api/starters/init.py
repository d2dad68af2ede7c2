"""Starts a suite file."""

import contextlib
import json
import os
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from jitlap.errors import InputError
from jitlap.store.files import write_whole
from jitlap.suite.schema import schema

_SCHEMA_FILE = "jitlap.schema.json"


def init(path: str | os.PathLike[str] = "suite.yaml") -> list[Path]:
    """Writes a starter suite, and beside it the schema that editors check it with. Returns the two paths."""
    suite = Path(path)
    if os.path.lexists(suite):
        raise InputError(f"{suite}: is already there. Give another name, as in: jitlap init other.yaml")
    with writing():
        suite.parent.mkdir(parents=True, exist_ok=True)
        write_whole(suite, f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{template('starter.yaml')}")
        write_whole(suite.parent / _SCHEMA_FILE, json.dumps(schema(), indent=2) + "\n")
    return [suite, suite.parent / _SCHEMA_FILE]


def suite_schema() -> dict[str, Any]:
    """The JSON Schema of suite files, with the backends that are registered here."""
    return schema()


def template(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")


@contextlib.contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}. Give another path") from None
