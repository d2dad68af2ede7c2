"""Reads the record of any job. Its class is `RECORD` in the job's own folder."""

from importlib import import_module
from importlib.util import find_spec

from jitlap.errors import InputError
from jitlap.record.run import FORMAT, Header, Run

Stored = Header


def record_of(place: object, data: object) -> Header:
    """From parsed JSON. Raises pydantic's ValidationError."""
    check_format(place, data)
    kind = str(data.get("kind", "run")) if isinstance(data, dict) else "run"
    if kind == "run":
        return Run.model_validate(data)
    if not (kind.isalpha() and (job := find_spec(f"jitlap.jobs.{kind}")) and job.submodule_search_locations):
        raise InputError(f"{place}: is a record of the job {kind!r}, which this jitlap lacks. Upgrade jitlap")
    record: Header = import_module(f"jitlap.jobs.{kind}.record").RECORD.model_validate(data)
    return record


def check_format(place: object, data: object) -> object:
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"{place}: has format {data['format']}, which is newer than this jitlap. Upgrade jitlap")
    return data
