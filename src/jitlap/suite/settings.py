"""The one vocabulary of settings, shared by suite files, flags and records."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jitlap.record.case import BASELINE, PROMPT, Value, spell
from jitlap.record.units import parse_seconds
from jitlap.suite import registry
from jitlap.text import figures
from jitlap.text.ranges import parse_sizes
from jitlap.worker.errors import suggest
from jitlap.worker.precisions import SETTABLE

DEVICES = ("cpu", "cuda", "rocm", "metal", "vulkan", "opencl")
MODES = ("infer", "train")
_PRECISIONS = [precision.name for precision in SETTABLE]
DEFAULT_TIMEOUT = 1800
MOST_THREADS = 4096
MOST_SHARDS = 64
LABEL = "[A-Za-z0-9_][A-Za-z0-9_.-]*"
RUN_SETTINGS = ("device", "threads", "timeout", "tolerance", "python", "launcher", "copies")
"""Those that can change after a case has been packed."""

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_TARGET = "[A-Za-z][A-Za-z0-9_.+-]{0,39}"
_LABELS = f"{LABEL}([+]{LABEL})*"
_ALIASES = {alias: precision.name for precision in SETTABLE for alias in precision.aliases}
_ALIASES |= {"inference": "infer", "eval": "infer", "training": "train"}
_ALIASES |= {"gpu": "cuda", "nvidia": "cuda"}
_ALIASES |= {"hip": "rocm", "amd": "rocm", "mps": "metal"}


def number_or_text(text: str) -> Value:
    if not (match := _JSON_NUMBER.fullmatch(text)):
        return text
    if not match[2] and not match[3]:
        return int(text)
    return float(text) if math.isfinite(float(text)) else text


def _text(value: Value) -> str:
    if not spell(value).strip():
        raise ValueError("but it cannot be empty. Give it a value, or remove it")
    return spell(value)


def _choice(value: Value, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"which is unknown. {suggest(_ALIASES.get(str(value).lower(), str(value)), choices)}")
    return str(value)


def _device(value: Value) -> str:
    kind, colon, index = spell(value).partition(":")
    _choice(kind, DEVICES)
    if colon and not re.fullmatch(r"[0-9]{1,4}", index):
        raise ValueError(f"but an index is a whole number. Write it as {kind}:0")
    return spell(value)


def _target(value: Value) -> str:
    if not re.fullmatch(_TARGET, spell(value)):
        raise ValueError("which is not a chip's name. Write one such as gfx90a, sm_80 or rdna3")
    return spell(value).lower()


def _label(value: Value) -> str:
    if not re.fullmatch(_LABELS, spell(value)):
        raise ValueError("which is not a label. Use letters, digits and .-_, with + between several")
    return spell(value)


def _regex(value: Value) -> str:
    for line in _text(value).splitlines():
        try:
            re.compile(_text(line))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"which is not a regular expression: {error}. Put \\ before a sign such as (") from None
    return spell(value)


def _seconds(value: Value) -> float:
    try:
        seconds = parse_seconds(spell(value))
    except ValueError:
        raise ValueError("but it takes a time above zero. Write seconds, or a time such as 10m") from None
    return int(seconds) if seconds.is_integer() else seconds


def _tolerance(value: Value) -> float:
    try:
        number = float(spell(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("but it takes a relative error from 0 up, such as 1e-3")
    return number


def _several(value: Value) -> str:
    parse_sizes(spell(value))
    return "".join(spell(value).split())


def _scalar(value: Value) -> Value:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def flag(value: Value) -> bool:
    if spell(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("but it takes true or false")
    return spell(value).lower() in ("true", "1")


def _parses(parse: Callable[[str], object]) -> Callable[[Value], str]:
    def check(value: Value) -> str:
        parse(_text(value))
        return spell(value)

    return check


def words(text: str) -> list[str]:
    """Split as a shell would, though no shell sees them."""
    try:
        return shlex.split(text)
    except ValueError:
        raise ValueError("which has an open quote or ends in a backslash. Close it") from None


@dataclass(frozen=True)
class Setting:
    """`check` gives the value in its one stored form. Its ValueError goes on from "KEY is VALUE, "."""

    description: str
    check: Callable[[Value], Value] = _text
    schema: dict[str, Any] = field(default_factory=lambda: {"type": "string", "minLength": 1})
    is_list: bool = False  # a list is then one value, stored as lines, and no axis


def _whole(description: str, least: int, most: int | None = None) -> Setting:
    def check(value: Value) -> int:
        count = number_or_text(spell(value))
        if not isinstance(count, int) or not least <= count <= (most or math.inf):
            raise ValueError(f"but it takes a whole number from {least} {f'to {most}' if most else 'up'}")
        return count

    return Setting(description, check, {"type": "integer", "minimum": least} | ({"maximum": most} if most else {}))


_SCALAR = {"type": ["string", "number", "boolean"]}

SETTINGS = {
    "workload": Setting("The model: a built-in name, `FILE.py:FUNCTION`, `hf:ORG/NAME`, or a `.onnx` or `.pt2` file."),
    "backend": Setting(
        f"The compiler. Default: `{BASELINE}`, or for a graph file the one that its kind has by default."
    ),
    "device": Setting(
        "Where it runs, with an optional `:INDEX`. Default: `cpu`.",
        _device,
        {"type": "string", "pattern": f"^({'|'.join(DEVICES)})(:[0-9]+)?$", "examples": list(DEVICES)},
    ),
    "target": Setting(
        "The chip to compile for, such as `gfx90a`, `sm_80` or `rdna3`. With no `device`, the case is only compiled.",
        _target,
        {"type": "string", "pattern": f"^{_TARGET}$", "examples": ["gfx90a", "sm_80", "rdna3", "metal"]},
    ),
    "precision": Setting(
        f"`{'`, `'.join(_PRECISIONS[:-1])}` or `{_PRECISIONS[-1]}`. Default: `fp32`.",
        lambda value: _choice(value, _PRECISIONS),
        {"enum": _PRECISIONS},
    ),
    "mode": Setting(
        "`train` makes each call a training step: the forward pass and every gradient. Default: `infer`.",
        lambda value: _choice(value, MODES),
        {"enum": list(MODES)},
    ),
    "threads": _whole("The compiler's thread count. Default: the physical cores that jitlap may use.", 1, MOST_THREADS),
    "shard": _whole(
        "The number of devices to spread the model over, on a backend that can. On the CPU they are virtual.",
        1,
        MOST_SHARDS,
    ),
    "timeout": Setting(
        f"Seconds for the case, or a time such as `10m`. Default: {DEFAULT_TIMEOUT}.",
        _seconds,
        {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": r"^[0-9.]+ ?(ms|s|m|min|h)?$"},
    ),
    "tolerance": Setting(
        "A limit on the relative error, in place of the one that jitlap derives.",
        _tolerance,
        {"type": "number", "minimum": 0},
    ),
    "inputs": Setting(
        "Your own input tensors, by name: an `.npz` or `.safetensors` file, or a folder like ONNX's `test_data_set_0`."
    ),
    "expected": Setting("The right outputs for the workload's inputs, in the same forms as `inputs`."),
    "reference": Setting("`FILE.py:FUNCTION`, whose model gives the right outputs for the workload's inputs."),
    "expect_kernel": Setting("Regular expressions that some kernel must match.", _regex, is_list=True),
    "forbid_kernel": Setting("Regular expressions that no kernel may match.", _regex, is_list=True),
    "python": Setting("The interpreter whose compiler is used. Default: jitlap's own."),
    "pip": Setting("Requirements and pip options, from which an environment is built.", _parses(words)),
    "git": Setting(
        "A ref of the repository here, `merge-base` for where HEAD left the main branch, or `.` for the working tree.",
        _text,
        {"type": ["string", "number"]},
    ),
    "build": Setting("A shell line that builds each checkout, run at its top."),
    "build_outputs": Setting("The files and folders of the build that go in a pack. `*` matches.", is_list=True),
    "import_root": Setting(
        "The folders of a checkout that go first on Python's path. Default: `src`, `python` and its top.",
        is_list=True,
    ),
    "workload_from": Setting(
        "With `git`, `head` takes the workload from the working tree, so that only the compiler differs. "
        "Default: `commit`, for each commit that has the workload.",
        lambda value: _choice(value, ("commit", "head")),
        {"enum": ["commit", "head"]},
    ),
    "launcher": Setting("A prefix for the worker or the command, such as `numactl -N 0`.", _parses(words)),
    "label": Setting(
        "In a cluster, a label or a name that the case's agent must have. `a+b` asks for both.",
        _label,
        {"type": ["string", "number"], "pattern": f"^{_LABELS}$"},
    ),
    "copies": Setting(
        "`all` runs a copy of the case on every slot at once. Default: `1`.",
        lambda value: 1 if spell(value) == "1" else _choice(value, ("all", "1")),
        {"enum": [1, "all"]},
    ),
    "command": Setting("A shell line to measure, in place of a model."),
    "name": Setting("A command case's name. Default: the command."),
    "setup": Setting("An untimed shell line that runs before each run of the command."),
    "cwd": Setting("The command's working directory. Default: the suite's folder."),
    "pipefail": Setting(
        "Whether any part of a pipeline fails the command. Default: `true`.", flag, {"type": "boolean"}
    ),
    "expect": Setting("Texts that the command must print.", _text, _SCALAR, is_list=True),
    "artifacts": Setting("Files that the command must write, which are kept. `*` matches.", is_list=True),
    "format": Setting(
        "The format of the command's results, in place of patterns: one of `jitlap list formats`.",
        lambda value: _choice(value, list(registry.formats())),
    ),
    "format_file": Setting("The file in that format, which the command writes. Default: its output."),
}
GROUPS = {
    "param": Setting("An argument of the workload.", _scalar, _SCALAR),
    "vary": Setting(
        "The values of a param that one compiled program meets in turn, such as `1+7+64` or `16..256:16`.",
        _several,
        {"type": "string"},
    ),
    "opt": Setting("An option of the backend.", _scalar, _SCALAR),
    "env": Setting("A variable in the worker's environment.", spell, _SCALAR),
    "metric": Setting("A pattern in the command's output, with `{}` for the number.", _parses(figures.pattern)),
    "unit": Setting("The unit of a metric whose numbers are printed without one.", _parses(figures.unit)),
    "skip": _whole("How many of a metric's first matches are warm-up.", 0),
    "last": _whole("How many of a metric's last matches to keep.", 0),
    "better": Setting(
        "`lower` or `higher`. Default: by the metric's unit and name.",
        lambda value: _choice(value, ("lower", "higher")),
        {"enum": ["lower", "higher"]},
    ),
    "min": Setting("The least that a metric may be.", _parses(figures.parse), {"type": ["number", "string"]}),
    "max": Setting("The most that a metric may be.", _parses(figures.parse), {"type": ["number", "string"]}),
}
_COMMON_PARAMS = ("batch", "seq", "model")


def lookup(key: str, also: Sequence[str] = ()) -> Setting:
    """The setting that `key` names. `also` are the other keys that may stand in its place."""
    prefix, dot, name = key.partition(".")
    if key in SETTINGS:
        return SETTINGS[key]
    if prefix in GROUPS:
        if not name or re.search(r"[=\x00-\x1f]", name):
            raise ValueError(f"{key!r} needs a plain name after the dot. Write it as {prefix}.NAME")
        return GROUPS[prefix]
    known = [*SETTINGS, *also, *(f"{group}.{name}" for group in GROUPS if dot)]
    advice = (
        f"Did you mean 'param.{key}'?" if key in _COMMON_PARAMS else suggest(key, known if dot else [*known, *GROUPS])
    )
    raise ValueError(f"{key!r} is not a setting. {advice}")


def is_typed(key: str) -> bool:
    """Whether a value that looks like a number is one. The other settings read their own text."""
    return key.startswith(("param.", "opt.")) and key != PROMPT
