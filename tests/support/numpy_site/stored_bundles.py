"""The bundles that make_bundles.py stored, each with its ONNX graphs."""

import json
import runpy
import sys
import types
import zipfile
from dataclasses import asdict
from pathlib import Path

FOLDER = Path(__file__).with_name("bundles")


def path_of(recipe):
    """A workload is known by its names and params, so an edit to its file changes no tensor."""
    names = [Path(recipe.file).stem if recipe.file else "", (recipe.function or "").rpartition(":")[2]]
    params = [f"{key}={value}" for key, value in sorted(recipe.params.items())]
    return FOLDER / f"{'-'.join(filter(None, [*names, *params, recipe.precision]))}.zip"


def build(recipe, folder, *_, **__):
    """A workload function that is not stored is called. It may do anything, and then names a bundle that is."""
    from jitlap.bundle import fingerprints

    source, path = Path(recipe.file).read_bytes() if recipe.file else b"", path_of(recipe)  # the builder sees the read
    if not path.exists() and recipe.function and source and b"import torch" not in source:
        sys.path.insert(0, str(Path(recipe.file).parent))
        path = FOLDER / f"{runpy.run_path(recipe.file)[recipe.function](**recipe.params)}.zip"
    if not path.exists():
        raise LookupError(f"no bundle {path.name} is stored. Add it to make_bundles.py")
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    manifest = folder / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"recipe": asdict(recipe)}))
    if recipe.function:
        fingerprints.write(folder / "onnx", {})


def _module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)


def _faultless(setup):
    from numpy_backend import NumPy

    return NumPy(setup)


def stand_in():
    """For the modules of the builder that need a framework. The rest of it is the real one."""
    _module("jitlap.bundle.onnx_files.from_onnx", build=build)
    _module("jitlap.bundle.pytorch.from_torch", build=build)
    _module("jitlap.bundle.onnx_files.onnx_evaluator", OnnxReference=_faultless)
