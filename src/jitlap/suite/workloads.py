"""Works out what the text of a `workload` setting names."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitlap.record.case import DATA_KEYS, Case, group
from jitlap.suite import registry, signatures
from jitlap.suite.signatures import Signature
from jitlap.text.ranges import parse_sizes
from jitlap.worker.bundle import FILE_KINDS, TORCH, Recipe
from jitlap.worker.errors import suggest
from jitlap.worker.precisions import PRECISIONS

_PT2_LOADER = "jitlap.workloads.pt2:load"
FRAMEWORKS = {"torch": TORCH, "tinygrad": "tinygrad"} | dict.fromkeys(("jax", "flax", "equinox", "haiku"), "jax")
_FORMS = "Your own model is FILE.py:FUNCTION, hf:ORG/NAME, timm:NAME, or a .onnx, .pt2, .mlir or .hlo file"


@dataclass(frozen=True)
class WorkloadSource:
    """Where a workload comes from. The first three fields are those of its recipe."""

    function: str | None
    file: str | None = None
    args: list[str] = field(default_factory=list)
    signature: Signature = field(default_factory=Signature)
    is_plugin: bool = False

    @property
    def default_backend(self) -> str:
        own = framework(recipe := Recipe(self.function, self.file))
        return registry.default_backend(recipe.file_kind) if own == TORCH else own

    @property
    def trains_anyway(self) -> bool:
        return (self.function or "").startswith("jitlap.workloads.training:")

    @property
    def is_built_in(self) -> bool:
        return self.is_plugin and (self.function or "").startswith("jitlap.")


def resolve(text: str, folder: Path) -> WorkloadSource:
    """Raises a ValueError that goes on from "workload is TEXT, "."""
    plugins = registry.workloads()
    name, colon, argument = text.partition(":")
    if plugin := plugins.get(name):
        wanted = plugin.signature.argument
        if wanted and not argument:
            raise ValueError(f"but it needs a {wanted}. Write {name}:{wanted.upper()}")
        if colon and not wanted:
            raise ValueError(f"but {name} takes nothing after a colon. Set its params as param.NAME")
        return WorkloadSource(plugin.target, None, [argument] if colon else [], plugin.signature, is_plugin=True)

    suffix = Path(text).suffix.lower()
    if suffix in FILE_KINDS:
        return WorkloadSource(None, str(_file(text, folder)), [], Signature(takes_any=suffix == ".onnx"))
    if suffix == ".pt2":
        return WorkloadSource(_PT2_LOADER, None, [str(_file(text, folder))], Signature(takes_any=False))
    file, _, function = (text, "", "") if suffix == ".py" else text.rpartition(":")
    if file.lower().endswith(".py"):
        return _function(_file(file, folder), function)
    names = [f"{key}:{argument or 'NAME'}" if other.signature.argument else key for key, other in plugins.items()]
    advice = f"Did you mean 'hf:{text}'?" if text.count("/") == 1 and not colon and not suffix else suggest(text, names)
    raise ValueError(f"which is unknown. {advice} {_FORMS}")


def names_a_workload(path: Path) -> bool:
    """For the argument that should be a suite file."""
    name = str(path).partition(",")[0].partition(":")[0]
    is_model = Path(name).suffix.lower() in (*FILE_KINDS, ".pt2", ".py") and path.suffix.lower() not in (
        ".yaml",
        ".yml",
    )
    return is_model or (name in registry.workloads() and not os.path.isfile(path))


def recipe(case: Case) -> Recipe:
    origin = resolve(str(case.settings["workload"]), case.folder)
    precision, quantise = str(case.settings["precision"]), None
    if PRECISIONS[precision].scheme:
        precision, quantise = "fp32", precision
    args = [*origin.args, precision] if origin.function == _PT2_LOADER else origin.args
    params, named = dict(sorted(group(case.settings, "param").items())), {}
    for key in DATA_KEYS:
        if key in case.settings:
            try:
                path, function = data_file(key, str(case.settings[key]), case.folder)
            except ValueError as error:
                raise ValueError(f"and its {key} is {case.settings[key]}, {error}") from None
            named[key] = f"{path}{function}"
    vary = {name: parse_sizes(str(text)) for name, text in sorted(group(case.settings, "vary").items())}
    params |= {name: sizes[-1] for name, sizes in vary.items()}  # the model is built for the largest
    made = Recipe(origin.function, origin.file, args, params, precision, **named)  # type: ignore[arg-type]
    return replace(made, quantise=quantise, trains=case.settings.get("mode") == "train", vary=vary)


def framework(recipe: Recipe) -> str:
    """The one that a user's function seems to write its model in, by what it imports. Only calling it settles that."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        if recipe.file and recipe.function:
            for packages in signatures.imports(signatures.parse(Path(recipe.file)), recipe.function):
                if found := {FRAMEWORKS[name] for name in packages & FRAMEWORKS.keys()}:
                    return found.pop() if len(found) == 1 else TORCH
    return TORCH


def data_file(key: str, text: str, folder: Path) -> tuple[Path, str]:
    """What one of `DATA_KEYS` names, and the `:FUNCTION` after it, if any. Raises as `resolve` does."""
    if key == "reference":
        file, _, function = (text, "", "") if text.lower().endswith(".py") else text.rpartition(":")
        if not file.lower().endswith(".py"):
            raise ValueError("but it takes FILE.py:FUNCTION. For tensors in a file, set expected")
        return Path(str(_function(_file(file, folder), function).file)), f":{function}"
    if os.path.isdir(path := os.path.abspath(folder / os.path.expanduser(text))):
        return Path(path), ""
    if (file_path := _file(text, folder)).suffix.lower() not in (".npz", ".safetensors"):
        raise ValueError(
            "but it takes an .npz or .safetensors file, or a folder of input_0.pb and so on. "
            "np.savez(FILE, NAME=array) writes one"
        )
    return file_path, ""


def _file(text: str, folder: Path) -> Path:
    path = Path(os.path.abspath(folder / os.path.expanduser(text)))
    if os.path.isfile(path):
        return path
    try:
        beside = [name for name in os.listdir(path.parent) if name.endswith(path.suffix)]
    except OSError:
        beside = []
    raise ValueError(f"but there is no file {path}. {suggest(path.name, beside) if beside else 'Check the path'}")


def _function(path: Path, name: str) -> WorkloadSource:
    try:
        module = signatures.parse(path)
    except OSError as error:
        raise ValueError(f"but {path} cannot be read: {error.strerror}. Check its permissions") from None
    except (SyntaxError, ValueError, RecursionError):
        # Like any other error in the model's code, this costs only the cases that use it.
        module = None
    if not name:
        example = next(iter(signatures.functions(module) if module else []), "FUNCTION")
        raise ValueError(f"but it needs the function that returns (module, inputs). Write {path.name}:{example}")
    if module is None:
        return WorkloadSource(name, str(path))
    if not signatures.may_define(module, name):
        raise ValueError(f"but {path.name} has no function {name!r}. {suggest(name, signatures.functions(module))}")
    return WorkloadSource(name, str(path), [], signatures.signature(module, name))
