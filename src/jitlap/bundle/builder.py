"""The requests that a builder answers. A builder is the child process that makes bundles and exports their graphs."""

import gc
import importlib
import json
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

from jitlap.bundle import fingerprints, shapes
from jitlap.bundle.cutting.cutter import Cutter
from jitlap.bundle.preparer import preparer_for
from jitlap.bundle.watcher import Watcher, imported_files
from jitlap.worker import resources, revisions
from jitlap.worker.backend import Backend, Setup
from jitlap.worker.bundle import HUB_MODELS, TORCH, Bundle, Recipe
from jitlap.worker.errors import Unsupported, describe
from jitlap.worker.forking import Forking
from jitlap.worker.outputs import Saver
from jitlap.worker.program import program_for
from jitlap.worker.protocol import Announce, Lengthy
from jitlap.worker.sources import CHECKOUT, importing
from jitlap.worker.user_function import OtherFramework

_EXPORTERS = {
    "onnx": ("ONNX", "export_onnx"),
    "stablehlo": ("StableHLO", "export_stablehlo"),
    "pt2": ("a PT2 file", "export_pt2"),
}
_MAKERS = {"torch": "jitlap.bundle.pytorch.from_torch", "onnx": "jitlap.bundle.onnx_files.from_onnx"}


class Sealed(TypedDict):
    digest: str
    is_portable: bool  # whether it serves any checkout in which its sources are the same


class Builder(Forking):
    """Its modules are imported on demand, because an ONNX file needs no PyTorch and eager needs no exporter."""

    def __init__(self, announce: Announce) -> None:
        self._announce, self._watcher = announce, Watcher()
        self.cutter = Cutter()
        self._preloaded: dict[str, fingerprints.Print] = {}

    def preload(self, target: str) -> None:
        """`target` is `torch` or `onnx` to build from, or `export-` and a kind of graph."""
        started_ns, graph = time.time_ns(), target.removeprefix("export-")
        with importing():
            if graph == target:
                self._announce("build", Lengthy(f"importing {target}"))
            module = importlib.import_module(_MAKERS[target]) if graph == target else self._exporter(graph)
            if hasattr(module, "preload"):
                module.preload()
            self._preloaded |= fingerprints.take(imported_files() - self._preloaded.keys(), started_ns)
            self._watcher.forget_installed()
        gc.freeze()  # so that a fork need not copy every page to sweep it

    def watch(self, cache: str, memory: int) -> None:
        resources.limit_room(memory)
        self._cache, self._started_ns = cache, time.time_ns()

    def build(
        self, recipe: dict[str, Any], folder: str, fp64_bytes: int, encoding: str | None, framework: str, is_fixed: bool
    ) -> Sealed | str:
        """Writes a bundle with no graph. The fp64 reference may take `fp64_bytes`.

        If the model is not written in `framework`, it gives the right one, for which a new builder must be asked.
        Unless `is_fixed`, a tinygrad or JAX model is built with the copy of that which is on the path.
        """
        self._announce("build", Lengthy("building the model"))
        steps = Recipe(**recipe)

        def build_one(own: Recipe, home: Path) -> None:
            if own.file_kind == "mlir":
                from jitlap.bundle.mlir_files import from_mlir

                from_mlir.build(own, home, self._announce, fp64_bytes, encoding)
            elif own.file_kind == "onnx":
                from jitlap.bundle.onnx_files import from_onnx

                from_onnx.build(own, home, self._announce, self._watcher, fp64_bytes)
            else:
                with revisions.renewed():
                    self._build_function(own, home, fp64_bytes, framework, is_fixed)

        try:
            if steps.vary and (steps.file_kind or framework != TORCH):
                shapes.build(steps, Path(folder), build_one)
            else:
                build_one(steps, Path(folder))
        except OtherFramework as other:
            return str(other)
        if steps.vary and steps.file_kind == "onnx":
            importlib.import_module("jitlap.bundle.onnx_files.any_shape").add(Bundle.read(Path(folder)))
        models, built = self._watcher.hub_models(), Bundle.read(Path(folder))
        (Path(folder) / HUB_MODELS).write_text(json.dumps(list(models)), "utf-8")
        built.revisions = {"/".join(Path(home).name.split("--")[1:]): commit for home, commit in models.items()}
        built.checkout = os.environ.get(CHECKOUT)
        built.write()
        return self._seal(folder, [*steps.args, *steps.params.values(), *os.environ.values()] if steps.file else [])

    def _build_function(self, recipe: Recipe, folder: Path, fp64_bytes: int, framework: str, is_fixed: bool) -> None:
        if framework != TORCH and recipe.quantise:
            raise Unsupported(
                f"jitlap quantises PyTorch models, and this one is written in {framework}. Quantise it there"
            )
        if framework == TORCH:
            from jitlap.bundle.pytorch import from_torch

            from_torch.build(recipe, folder, self._announce, fp64_bytes)
        else:
            from jitlap.bundle.native import from_native

            from_native.build(recipe, folder, self._announce, fp64_bytes, framework, is_fixed)

    def export(self, bundle: str, graph: str, folder: str) -> Sealed:
        """Writes each stage of a bundle as a graph. Its exporter is told the variant, as in `stablehlo-cuda`."""
        graph, *variant = graph.split("-")
        if (contents := Bundle.read(Path(bundle))).framework != TORCH:
            self._announce("export", Lengthy("exporting the model to StableHLO"))
            importlib.import_module("jitlap.bundle.native.from_native").use_release(contents.framework)
            importlib.import_module("jitlap.bundle.native.export_jax").export(contents, graph, Path(folder), *variant)
            return self._seal(folder)
        exporter = self._exporter(graph)
        from jitlap.backends.pytorch import torch_model

        workload = torch_model.rebuild(contents)
        try:
            exporter.export(workload, contents, Path(folder), *variant)
        except Exception as error:
            if "complex" in (said := describe(error)["message"]).lower():
                raise Unsupported(
                    f"the exporter to {_EXPORTERS[graph][0]} cannot take this model's complex tensors: {said}"
                ) from error
            raise
        return self._seal(folder)

    def evaluate(self, bundle: str, graph: str, held_out: bool, folder: str, device: str = "cpu") -> list[int]:
        """Saves a pass in `folder` that no compiler under test had a hand in. Gives each call's count of outputs."""
        self._announce("check", "running the model without the compiler, to see whose fault it is")
        contents = Bundle.read(Path(bundle)).for_graph(graph)
        inputs = contents.on_held_out() if held_out else contents
        if contents.framework != TORCH:
            from jitlap.bundle.native import from_native

            return from_native.evaluate(inputs, Path(folder))
        with tempfile.TemporaryDirectory() as scratch:
            backend = _evaluator(contents, graph, Setup(device, contents.recipe.precision, 1, {}, Path(scratch)))
            backend.load(contents)
            program_for(contents, backend).observe(saver := Saver(inputs, backend, Path(folder)), inputs)
        return saver.counts

    def load_preparer(self, driver: str) -> None:
        """For the requests that are a driver's own."""
        self._announce("build", "loading the driver")
        self.preparer = preparer_for(driver, self._announce)

    def _exporter(self, graph: str) -> ModuleType:
        if graph not in _EXPORTERS:
            raise Unsupported(f"the backend asks for a graph in {graph!r}, and jitlap exports {', '.join(_EXPORTERS)}")
        title, module = _EXPORTERS[graph]
        self._announce("export", Lengthy(f"exporting the model to {title}"))
        return importlib.import_module(f"jitlap.bundle.pytorch.{module}")

    def _seal(self, folder: str, texts: Sequence[object] = ()) -> Sealed:
        sources = self._watcher.sources(self._cache, texts)
        prints = fingerprints.take(sources - self._preloaded.keys(), self._started_ns)
        prints |= {source: self._preloaded[source] for source in sources & self._preloaded.keys()}
        checkout = os.environ.get(CHECKOUT) if self._watcher.is_whole() else None
        digest = fingerprints.write(Path(folder), prints, self._watcher.hub_refs(), checkout)
        return {"digest": digest, "is_portable": checkout is not None}


def _evaluator(bundle: Bundle, graph: str, setup: Setup) -> Backend:
    """What runs a workload or an export with no compiler under test. Each needs a framework of its own."""
    if graph == "module":
        from jitlap.backends.pytorch.eager import Eager

        return Eager(setup)
    if graph == "pt2":
        from jitlap.backends.pytorch.pt2_backend import Pt2Backend

        return Pt2Backend(setup)
    if graph == "onnx":
        from jitlap.bundle.onnx_files.onnx_evaluator import OnnxReference

        return OnnxReference(setup)
    if graph == "stablehlo":
        from jitlap.bundle.mlir_files.stablehlo_evaluator import Interpreter

        if Interpreter.can_take(bundle):
            return Interpreter(setup)
    from jitlap.bundle.mlir_files.from_mlir import unoptimised

    return unoptimised(bundle, setup.scratch)
