"""A case: a workload with all its settings."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from jitlap.record.secrets import conceal, long_secrets, scrub

Value = bool | int | float | str
Settings = dict[str, Value]

WORKING_TREE = "."
"""The value of `git` for the files as they are. No ref can have this name."""

BASELINE = "eager"
"""The backend that runs a model as it is written. It is the default, and speed-ups are over it."""

PROMPT = "param.prompt"

COMMAND_KEYS = ("command", "name", "setup", "cwd", "pipefail", "expect", "artifacts", "format", "format_file")
BOUNDS = ("min", "max")
COMMAND_GROUPS = ("metric", "unit", "skip", "last", "better")
DATA_KEYS = ("inputs", "expected", "reference")
"""The settings that name the user's own files for a model's inputs and right outputs."""

_LONGEST_PROMPT = 32
_BARE = ("backend", "device", "precision")
_METHOD_KEYS = {"timeout", "tolerance", "build", "build_outputs", "import_root", "expect_kernel", "forbid_kernel"}
_METHOD_KEYS |= {"expected", "reference", "workload_from", *BOUNDS}


@dataclass(frozen=True)
class KnownFailure:
    reason: str
    status: str | None = None  # the one way in which it is known to fail, if only one


@dataclass(frozen=True)
class Carried:
    """For a case that has left its repository: the copy of that, what `git` named, and where it came from."""

    repository: Path
    commit: str | None
    origin: str


@dataclass(frozen=True)
class Case:
    settings: Settings
    folder: Path = field(default_factory=Path.cwd)  # where relative paths in the settings start
    known_failure: KnownFailure | None = None
    implied: frozenset[str] = frozenset()  # settings that only restate a default, which the name leaves out
    carried: Carried | None = None

    @cached_property
    def name(self) -> str:
        """Such as `bert[batch=1,seq=128] onnxruntime cpu fp32 threads=1`."""
        shown = {key: value for key, value in self.public_settings.items() if key not in self.implied}
        params = ",".join(named_params(shown))
        rest = [key for key in sorted(shown) if key not in ("workload", *_BARE) and is_variant(key)]
        workload = self.public_settings["workload"]
        return " ".join(
            [
                f"{workload}[{params}]" if params else str(workload),
                *(str(shown[key]) for key in _BARE if key in shown),
                *(f"{key}={spell(shown[key])}" for key in rest),
            ]
        )

    @cached_property
    def model(self) -> str:
        """The same for cases that share a bundle."""
        own = [
            (key, value)
            for key, value in self.settings.items()
            if key in ("workload", "precision", *DATA_KEYS) or key.startswith("param.") or is_other_work(key)
        ]
        return self.name if "command" in self.settings else repr(sorted(own))

    @property
    def device_kind(self) -> str | None:
        return str(self.settings["device"]).partition(":")[0] if "device" in self.settings else None

    @property
    def tolerance(self) -> float | None:
        return float(self.settings["tolerance"]) if "tolerance" in self.settings else None

    @property
    def runs_copies(self) -> bool:
        return self.settings.get("copies") == "all"

    @property
    def public_settings(self) -> Settings:
        """The settings with their secrets hidden."""
        return concealed(self.settings)


def concealed(settings: Mapping[str, Value]) -> Settings:
    hidden = long_secrets(settings)
    return {
        key: scrub(conceal(key, value), hidden) if isinstance(value, str) else value for key, value in settings.items()
    }


def named_params(settings: Mapping[str, Value]) -> list[str]:
    """As a case's name has them. A long prompt is cut, and a digest of it keeps the name its own."""
    params = {key: spell(value) for key, value in sorted(group(settings, "param").items())}
    if len(prompt := params.get("prompt", "")) > _LONGEST_PROMPT or not prompt.isprintable():
        start = " ".join(prompt.split())[: _LONGEST_PROMPT - 9].rstrip()
        params["prompt"] = f"{start}…{hashlib.sha256(prompt.encode()).hexdigest()[:8]}"
    return [f"{key}={value}" for key, value in params.items()]


def has_keyword(name: str, keywords: Iterable[str]) -> bool:
    """Only a keyword that starts with ^ or ends with $ can match those marks."""
    return any(word in f"^{name}$" for word in keywords)


def is_for_commands(key: str) -> bool:
    return key in COMMAND_KEYS or key.partition(".")[0] in COMMAND_GROUPS


def is_other_work(key: str) -> bool:
    """Whether a setting changes the work as a param does, so that cases which differ in it are no rivals."""
    return key == "mode" or key.startswith("vary.")


def is_variant(key: str) -> bool:
    """Whether a setting tells cases of one workload apart, as opposed to being a param or saying how to judge."""
    return key == "cwd" or not (key.partition(".")[0] in (*_METHOD_KEYS, "param") or is_for_commands(key))


def group(settings: Mapping[str, Value], prefix: str) -> Settings:
    """The settings under `param`, `opt` or `env`, by their own names."""
    return {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{prefix}.")}


def spell(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
