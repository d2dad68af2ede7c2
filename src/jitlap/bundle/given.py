"""Reads the user's own tensors, which the settings `inputs` and `expected` name."""

import re
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jitlap.worker import arrays
from jitlap.worker.arrays import BFLOAT16, Array
from jitlap.worker.bundle import Recipe
from jitlap.worker.errors import Failed, suggest, summarise
from jitlap.worker.sources import READS

TensorKey = tuple[str, str]
"""A stage, and the name of one of its inputs or outputs."""

_NUMBERED = re.compile(r"(?:arr|input|output)_(\d+)")  # as np.savez and ONNX number them
_SAFETENSORS: dict[str, Any] = {"BOOL": bool, "BF16": BFLOAT16, "C64": np.complex64}
_SAFETENSORS |= {f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "FIU" for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class UserTensors:
    source: str = ""  # the file's name, for messages
    tensors: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # the names inside numbered files

    def assign(self, slots: Sequence[TensorKey], kind: str) -> dict[TensorKey, Array]:
        """A tensor goes to every slot of its name, or to the one that `STAGE.NAME` or its number says."""
        known: dict[str, list[TensorKey]] = {}
        for stage, name in slots:
            known.setdefault(name, []).append((stage, name))
            known.setdefault(f"{stage}.{name}", []).append((stage, name))
        is_labelled = len(set(self.labels.values()) & known.keys()) == len(self.labels)
        assigned: dict[TensorKey, Array] = {}
        for key, tensor in self.tensors.items():
            name, number = self.labels.get(key, key) if is_labelled else key, _NUMBERED.fullmatch(key)
            if name in known and (is_labelled or key not in self.labels):
                assigned |= dict.fromkeys(known[name], tensor)
            elif number and int(number[1]) < len(slots):
                assigned[slots[int(number[1])]] = tensor
            else:
                advice = suggest(name, dict.fromkeys(name for _, name in slots))
                raise Failed(f"{self.source} holds {name!r}, but the workload has no such {kind}. {advice}")
        return assigned

    def typed(self, name: str, tensor: Array, dtype: np.dtype[Any]) -> Array:
        """As `dtype`, if that only rounds it."""
        if tensor.dtype == dtype:
            return tensor
        values = arrays.widen(tensor) if arrays.is_float(tensor.dtype) else tensor
        if values.dtype.kind != "c" or dtype.kind == "c":
            converted = arrays.narrow(values, dtype)
            if arrays.is_float(dtype) or (converted == values).all():
                return converted
        kinds = f"{arrays.dtype_name(tensor.dtype)} values that do not fit in {arrays.dtype_name(dtype)}"
        raise Failed(f"{name} in {self.source} has {kinds}, which is its type in the workload. Save it as that")

    def misshapen(self, name: str, tensor: Array, shape: Sequence[object]) -> Failed:
        wanted = ", ".join(map(str, shape))
        return Failed(f"{name} in {self.source} has shape {list(tensor.shape)}, but must be [{wanted}]. Save it so")


def inputs(recipe: Recipe) -> UserTensors:
    return _read(recipe.inputs, recipe.expected, "input")


def expected(recipe: Recipe) -> UserTensors:
    if recipe.quantise and not recipe.file_kind:  # they are the float model's
        return UserTensors()
    return _read(recipe.expected, None if recipe.reference else recipe.inputs, "output")


def _read(own: str | None, other: str | None, kind: str) -> UserTensors:
    """A folder that one setting names also serves the other."""
    if own is None and not (other and Path(other).is_dir()):
        return UserTensors()
    path = Path(own or str(other))
    try:
        given = _folder(path, kind) if path.is_dir() else UserTensors(path.name, _file(path))
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own
        raise Failed(f"{path.name} cannot be read ({summarise(str(error))}). {_advice(path)}") from error
    if own and not given.tensors:
        raise Failed(f"{path.name} holds no {f'{kind}_0.pb' if path.is_dir() else 'tensor'}. {_advice(path)}")
    for name, tensor in given.tensors.items():
        if tensor.dtype != BFLOAT16 and tensor.dtype.kind not in "biufc":
            raise Failed(f"{name} in {path.name} is of type {tensor.dtype}. Save it as plain numbers")
        given.tensors[name] = tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder())
    return given


def _file(path: Path) -> dict[str, Array]:
    sys.audit(READS, str(path))
    if path.suffix.lower() == ".safetensors":
        from safetensors import deserialize

        return {
            name: np.frombuffer(saved["data"], _SAFETENSORS[saved["dtype"]]).reshape(saved["shape"])
            for name, saved in sorted(deserialize(path.read_bytes()))
        }
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a whole zip file, as an .npz file is")
    with np.load(path, allow_pickle=False) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


def _folder(path: Path, kind: str) -> UserTensors:
    import onnx

    sys.audit(READS, str(path))
    given = UserTensors(path.name)
    for file in sorted(path.glob(f"{kind}_*.pb")):
        sys.audit(READS, str(file))
        tensor = onnx.load_tensor(str(file), format="protobuf")
        given.tensors[file.stem] = arrays.tag(onnx.numpy_helper.to_array(tensor, str(path)))
        given.labels[file.stem] = tensor.name
    return given


def _advice(path: Path) -> str:
    if path.is_dir():
        return "A folder holds input_0.pb, output_0.pb and so on, as ONNX's test_data_set_0 does"
    return lfs_advice(path) or "Save it again, as with np.savez(FILE, NAME=array)"


def lfs_advice(path: Path) -> str | None:
    with path.open("rb") as file:
        return (
            "It is a Git LFS pointer: run git lfs pull"
            if file.read(40).startswith(b"version https://git-lfs")
            else None
        )
