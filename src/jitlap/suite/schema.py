"""The JSON Schema of suite files, made from the same tables that check them."""

from typing import Any

from jitlap.suite import registry
from jitlap.suite.file import KNOWN_STATUSES, SUITE_SETTINGS, VARIABLE_PATTERN
from jitlap.suite.settings import GROUPS, SETTINGS

Schema = dict[str, Any]


def schema() -> Schema:
    settings = {"$ref": "#/definitions/settings"}
    reason = {"type": "string", "minLength": 1, "description": "Why it is known to fail."}
    size = _axis({"type": "string"}, "The only sizes that have this.", by_size=False)
    matrix = _settings(
        include=_several(settings, "Adds settings to the cases that an item matches, or else adds a case."),
        exclude=_several(settings, "Removes the cases that an item matches."),
        known_failure=reason,
        size=size,
    )
    known_failure = {
        "type": "object",
        "properties": {"match": settings, "reason": reason, "status": {"enum": list(KNOWN_STATUSES)}, "size": size},
        "required": ["match", "reason"],
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "jitlap suite",
        "type": "object",
        "properties": {
            "$schema": {"type": "string"},
            "name": {"type": "string", "description": "Recorded with each run. Default: the file's name."},
            "sizes": _several({"type": "string"}, "The names that --size takes. The first is the default."),
            "defaults": {"description": "Settings for every case that does not give its own.", "allOf": [settings]},
            **{key: _axis(SETTINGS[key].schema, SETTINGS[key].description) for key in SUITE_SETTINGS},
            "pass_env": _several(
                {"type": "string", "pattern": f"^{VARIABLE_PATTERN}$"}, "More variables that workers may see."
            ),
            "matrix": _several({"$ref": "#/definitions/matrix"}, "Each combination of these settings is a case."),
            "cases": _several({"$ref": "#/definitions/matrix"}, "Single cases, or more matrices."),
            "known_failures": _several(known_failure, "Cases whose failure is no finding."),
        },
        "patternProperties": {"^x-": {"description": "Ignored. A place for YAML anchors."}},
        "additionalProperties": False,
        "anyOf": [{"required": ["matrix"]}, {"required": ["cases"]}],
        "definitions": {"settings": _settings(), "matrix": matrix},
    }


def _settings(**more: Schema) -> Schema:
    hints: dict[str, Schema] = {
        "workload": {
            "examples": [name for name, plugin in registry.workloads().items() if not plugin.signature.argument]
        },
        "backend": {"examples": list(registry.backends())},
    }
    own = {key: _axis(setting.schema | hints.get(key, {}), setting.description) for key, setting in SETTINGS.items()}
    groups = {prefix: _axis(setting.schema, setting.description) for prefix, setting in GROUPS.items()}
    nested = {prefix: {"type": "object", "additionalProperties": axis} for prefix, axis in groups.items()}
    return {
        "type": "object",
        "properties": own | nested | more,
        "patternProperties": {f"^{prefix}\\..+": axis for prefix, axis in groups.items()},
        "additionalProperties": False,
        # In a command case, the backend is only a label.
        "if": {"required": ["command"]},
        "else": {"properties": {"backend": _axis({"enum": list(registry.backends())}, "A backend.")}},
    }


def _axis(scalar: Schema, description: str, by_size: bool = True) -> Schema:
    forms = [scalar, {"type": "array", "items": scalar, "minItems": 1}]
    sized = [{"type": "object", "additionalProperties": {"anyOf": forms}}] if by_size else []
    return {"description": description, "anyOf": [*forms, *sized]}


def _several(scalar: Schema, description: str) -> Schema:
    return {"description": description, "anyOf": [scalar, {"type": ["array", "null"], "items": scalar}]}
