"""A case: a workload with all its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from jitlap.record.secrets import conceal

Value = bool | int | float | str
Settings = dict[str, Value]

_NOT_IN_NAME = ("workload", "backend", "device", "precision", "timeout", "tolerance")


@dataclass(frozen=True)
class KnownFailure:
    reason: str
    status: str | None = None  # the one way in which it is known to fail, if only one


@dataclass(frozen=True)
class Case:
    settings: Settings
    folder: Path = field(default_factory=Path.cwd)  # where relative paths in the settings start
    known_failure: KnownFailure | None = None
    implied: frozenset[str] = frozenset()  # settings that only restate a default, which the name leaves out

    @cached_property
    def name(self) -> str:
        """Such as `bert[batch=1,seq=128] onnxruntime cpu fp32 threads=1`."""
        shown = {key: value for key, value in self.public_settings.items() if key not in self.implied}
        params = ",".join(f"{key}={spell(value)}" for key, value in sorted(group(shown, "param").items()))
        rest = [key for key in sorted(shown) if key not in _NOT_IN_NAME and not key.startswith("param.")]
        return " ".join(
            [
                f"{shown['workload']}[{params}]" if params else str(shown["workload"]),
                *(str(shown[key]) for key in ("backend", "device", "precision")),
                *(f"{key}={spell(shown[key])}" for key in rest),
            ]
        )

    @property
    def public_settings(self) -> Settings:
        """The settings with their secrets hidden."""
        return {key: conceal(key, value) if isinstance(value, str) else value for key, value in self.settings.items()}


def group(settings: Mapping[str, Value], prefix: str) -> Settings:
    """The settings under `param`, `opt` or `env`, by their own names."""
    return {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{prefix}.")}


def spell(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
