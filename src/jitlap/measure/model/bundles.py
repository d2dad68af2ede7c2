"""Gets a case's bundle from the cache, and has a builder make what is missing."""

import contextlib
import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jitlap.bundle import fingerprints
from jitlap.bundle.cache import Cache, key_of
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.host import limits
from jitlap.measure.model import checks
from jitlap.measure.model.checks import Check
from jitlap.record.result import Autodiff
from jitlap.record.secrets import is_secret
from jitlap.suite import registry, workloads
from jitlap.text.decode import encoding_of
from jitlap.worker.bundle import LAYERS, TORCH, Bundle, Recipe
from jitlap.worker.messages import Wanted
from jitlap.worker.protocol import Lengthy
from jitlap.worker.sources import installed_release

if TYPE_CHECKING:
    from jitlap.bundle.builder import Builder
    from jitlap.bundle.preparer import Preparer

_BUILDER = "jitlap.bundle.builder:Builder"
_OF_THE_HUB = re.compile(r"(?!.*_OFFLINE)(HF_|HUGGING_?FACE_|TRANSFORMERS_|TORCH_HOME).*")
_SHARE_FOR_TRIMS = 0.02  # of the time. A trim reads the whole cache, and takes longer than a small build
_FP64_SHARE = 0.6  # of the memory that a builder may have; the rest is for activations


class Bundles:
    """One per run. It remembers failures, so a model that cannot be built is tried once and not once per backend."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._next_trim = cache, 0.0
        self._faults: dict[tuple[str, str, object], Fault] = {}
        self._evaluated: dict[object, Check | None] = {}

    def get(self, launcher: Launcher, recipe: Recipe, wanted: Wanted, holds: contextlib.ExitStack) -> Bundle:
        """The bundle with the graph that is wanted in it. It is safe from eviction until `holds` closes.

        Commits share one while the model and its graphs come from the same files. Otherwise a commit has its own.
        """
        own, shared = _keys(launcher, recipe)
        folder = self._get(launcher, recipe, wanted, holds, own, shared)
        folder = folder or self._get(launcher, recipe, wanted, holds, own, own)
        assert folder is not None
        return replace(Bundle.read(folder), recipe=recipe)

    def _get(
        self, launcher: Launcher, recipe: Recipe, wanted: Wanted, holds: contextlib.ExitStack, own: str, shared: str
    ) -> Path | None:
        """None if the shared bundle cannot take this commit's graph."""
        checkout = launcher.checkout

        def find() -> Path | None:
            found = (self._cache.find(key, holds, checkout) for key in dict.fromkeys([own, shared]))
            return next(filter(None, found), None)

        if (folder := find()) is None:
            with self._turn(launcher, own, shared, "bundle"):
                folder = find() or self._build(launcher, recipe, own, shared, holds)
        is_shared, folder = not folder.name.startswith(own), folder / LAYERS if recipe.is_layers else folder
        refuse_unexportable(bundle := Bundle.read(folder), graph := export_for(bundle, wanted))
        if recipe.function is None or graph == "module" or fingerprints.hold(folder / graph, checkout):
            return folder
        with self._turn(launcher, own, shared if is_shared else own, graph):
            if fingerprints.hold(folder / graph, checkout):
                return folder
            if is_shared and fingerprints.hold(folder / graph):  # another commit's, which may be in use
                return None
            return folder if self._export(launcher, recipe, folder, graph, is_shared) else None

    def scratch(self, holds: contextlib.ExitStack) -> Path:
        """An empty folder that lasts until `holds` closes. After a kill, the cache clears it away."""
        return self._cache.start_partial(holds)

    def evaluate(self, launcher: Launcher, bundle: Bundle, graph: str, held_out: bool) -> Check | None:
        """Checks the module or a graph as it runs with no compiler under test. None if it cannot be run so."""
        key = bundle.folder, graph, held_out, launcher.case.tolerance
        if key not in self._evaluated:
            self._evaluated[key] = None
            with contextlib.suppress(Fault), contextlib.ExitStack() as holds:
                wanted = Wanted(graph=graph, export=graph, files=[], framework=bundle.framework, packs=False)
                self.get(launcher, bundle.recipe, wanted, holds)  # the compiler's own export may be for a GPU
                builder, scratch = holds.enter_context(self.builder(launcher, bundle.recipe, reader_of(bundle, graph)))
                folder = scratch / "evaluated"
                counts = builder.evaluate(str(bundle.folder), graph, held_out, str(folder))
                self._evaluated[key] = checks.check(
                    bundle.on_held_out() if held_out else bundle, folder, counts, key[-1]
                )
        return self._evaluated[key]

    @contextlib.contextmanager
    def preparer(self, launcher: Launcher, bundle: Bundle) -> Iterator["Preparer"]:
        """The half of the bundle's driver that runs in a builder."""
        with self.builder(launcher, bundle.recipe, bundle.framework) as (builder, _):
            builder.load_preparer(bundle.driver)
            yield builder.preparer

    @contextlib.contextmanager
    def _turn(self, launcher: Launcher, own: str, key: str, part: str) -> Iterator[None]:
        attempt = (own, part, launcher.case.settings["timeout"])
        if fault := self._faults.get(attempt):
            launcher.log.say(f"not tried again. See {fault.__notes__[0]}")
            raise replace(fault)
        with self._cache.building(
            key, lambda: launcher.on_step(Lengthy("waiting for another jitlap to build the model"))
        ):
            try:
                yield
            except Fault as fault:
                if fault.status != "unavailable":  # the command that mends it depends on the backend
                    self._faults[attempt] = remembered = replace(fault)
                    remembered.add_note(str(launcher.log.path))
                raise
        if (start := time.monotonic()) >= self._next_trim:
            self._cache.trim()
            self._next_trim = start + (time.monotonic() - start) / _SHARE_FOR_TRIMS

    def _build(self, launcher: Launcher, recipe: Recipe, own: str, shared: str, holds: contextlib.ExitStack) -> Path:
        def attempt(framework: str, fp64_bytes: int, is_fixed: bool = True) -> Path:
            partial = self._cache.start_partial(holds)
            try:
                with self.builder(launcher, recipe, framework, is_fixed=is_fixed) as (builder, _):
                    sealed = builder.build(
                        asdict(recipe), str(partial), fp64_bytes, _encoding(recipe), framework, is_fixed
                    )
            except Fault as fault:
                if fp64_bytes and (fault.phase, fault.status) == ("reference", "out_of_memory"):
                    launcher.log.say("the fp64 reference ran out of memory, so the model is built again without it")
                    return attempt(framework, 0, is_fixed)
                if is_fixed and framework != TORCH and fault.status == "failed" and _has_another_build(launcher):
                    launcher.log.say(f"the model may need more than a release of {framework}, so it is built again")
                    return attempt(framework, fp64_bytes, is_fixed=False)
                raise
            if isinstance(sealed, str):
                if framework != guess:
                    raise Fault("failed", "the workload returns models of several frameworks. Return one", "build")
                return attempt(sealed, fp64_bytes)
            folder = self._cache.bundle_path(shared if sealed["is_portable"] and is_fixed else own, sealed["digest"])
            self._cache.publish(partial, folder)
            return folder

        return attempt(guess := workloads.framework(recipe), int(_FP64_SHARE * launcher.most_memory()))

    def _export(self, launcher: Launcher, recipe: Recipe, bundle: Path, graph: str, is_shared: bool) -> bool:
        """Says whether the bundle could take the graph."""
        with contextlib.ExitStack() as holds:
            partial = self._cache.start_partial(holds)
            with self.builder(launcher, recipe, Bundle.read(bundle).framework, graph) as (builder, _):
                sealed = builder.export(str(bundle), graph, str(partial))
            if is_shared and not sealed["is_portable"]:
                return False
            self._cache.publish(partial, bundle / graph)
            return True

    @contextlib.contextmanager
    def builder(
        self, launcher: Launcher, recipe: Recipe, framework: str, graph: str = "", is_fixed: bool = True
    ) -> Iterator[tuple["Builder", Path]]:
        """A builder that is ready to export that graph, and its scratch folder."""
        python = _builders_python(launcher, recipe) if is_fixed else launcher.python
        launcher = _builders_launcher(launcher, recipe)
        preloads = [own] if (own := recipe.file_kind or framework) in (TORCH, "onnx") else []
        preloads += [f"export-{graph.partition('-')[0]}"] if graph and preloads else []
        cores, allowance = limits.usable_cores(), launcher.allowance()
        with launcher.start(_BUILDER, python, cores, plugins(recipe), allowance, preloads) as child:
            builder: Builder = child.service
            builder.watch(str(self._cache.root), child.process.most_memory)
            yield builder, child.process.scratch


def export_for(bundle: Bundle, wanted: Wanted) -> str:
    """The graph that a backend gets of this bundle, which is `module` if it runs the model's own code."""
    if bundle.framework == TORCH:
        return wanted["export"]
    if bundle.framework == wanted["framework"]:
        return "module"
    if bundle.framework == "jax" and _takes_stablehlo(wanted["graph"], wanted["files"]):
        return wanted["export"] if wanted["graph"] == "stablehlo" else "mlir"
    able = registry.backends_that(
        lambda backend: (
            backend.framework == bundle.framework
            or (bundle.framework == "jax" and _takes_stablehlo(backend.graph, backend.files))
        )
    )
    raise Fault("unsupported", f"this backend cannot take a model that is written in {bundle.framework}. {able} can")


def autodiff_of(bundle: Bundle, wanted: Wanted) -> Autodiff:
    """Who derives the gradients of a training step for that backend."""
    if bundle.framework == wanted["framework"]:
        return "own"
    return "backward" if bundle.recipe.trains and wanted["graph"] == "module" else "joint graph"


def reader_of(bundle: Bundle, graph: str) -> str:
    """The framework with which a builder runs that graph of the bundle."""
    return bundle.framework if graph in ("module", "pt2") else graph


def _takes_stablehlo(graph: str, files: Sequence[str]) -> bool:
    return graph == "stablehlo" or (graph == "onnx" and "mlir" in files)


def refuse_unexportable(bundle: Bundle, graph: str) -> None:
    if graph != "module" and bundle.unexportable:
        raise Fault("unsupported", bundle.unexportable, "export")


def plugins(recipe: Recipe) -> list[str]:
    return [recipe.function] if recipe.function and recipe.file is None else []


def recipe_of(launcher: Launcher) -> Recipe:
    try:
        recipe = workloads.recipe(launcher.case)
    except ValueError as error:  # its file has changed since the run was planned
        raise Fault("failed", f"the workload is {launcher.case.settings['workload']}, {error}") from None
    if (tree := launcher.tree) is None or launcher.workload_from_head:
        return recipe
    if recipe.file is None:  # a PT2 file or a model's folder is the first argument
        paths = [launcher.case.folder / text for text in recipe.args[:1]]
        moved = [str(tree.counterpart(path)) for path in paths if path.exists() and tree.counterpart(path) != path]
        return replace(recipe, args=[*moved, *recipe.args[len(moved) :]])
    return replace(recipe, file=str(tree.counterpart(Path(recipe.file))))


def _has_another_build(launcher: Launcher) -> bool:
    return bool(launcher.tree or launcher.fixed_venv) or launcher.python != sys.executable


def _encoding(recipe: Recipe) -> str | None:
    """Of an MLIR file. It is told here, since the builder may be another interpreter."""
    if recipe.file_kind != "mlir":
        return None
    with open(str(recipe.file), "rb") as file:
        return encoding_of(file.read(1 << 20))


def _builders_launcher(launcher: Launcher, recipe: Recipe) -> Launcher:
    """A builder runs on this machine, and only the user's own code has a use for a checkout's modules."""
    settings = {key: value for key, value in launcher.case.settings.items() if key != "launcher"}
    tree = launcher.tree if (recipe.file and recipe.function) or recipe.reference else None
    return replace(launcher, case=replace(launcher.case, settings=settings), tree=tree)


def _builders_python(launcher: Launcher, recipe: Recipe) -> str:
    """Our own where it can, so that every build of a compiler gets the same bytes."""
    if launcher.fixed_venv:
        return str(launcher.fixed_venv / "bin" / "python")
    if (framework := workloads.framework(recipe)) != TORCH:
        can_read = installed_release(framework) is not None
    elif (kind := recipe.file_kind) == "mlir":  # which only the compilers themselves can read
        readers = (name for name, backend in registry.declarations().items() if kind in backend.files)
        can_read = any(map(registry.is_installed, readers))
    else:
        can_read = importlib.util.find_spec("onnx" if recipe.file_kind else TORCH) is not None
    return sys.executable if can_read else launcher.python


def _keys(launcher: Launcher, recipe: Recipe) -> tuple[str, str]:
    """Name what is asked for: at this commit, and at any. The fingerprints say whether its files have changed."""
    python, launcher = _builders_python(launcher, recipe), _builders_launcher(launcher, recipe)
    folder = launcher.folder
    environment = launcher.environment(python, 1)
    parts: list[object] = [asdict(replace(recipe, is_layers=False)), os.path.dirname(python)]
    # These choose the hub and its cache, and the user's code may read any of its kind.
    hub = {name: value for name, value in environment.variables.items() if _OF_THE_HUB.fullmatch(name)}
    parts.append({name: value for name, value in hub.items() if recipe.function and not is_secret(name, value)})
    if recipe.reference or (recipe.function is not None and not recipe.function.startswith("jitlap.")):
        parts += [str(folder), environment.chosen, environment.variables.get("PYTHONPATH")]  # the user's code reads it
    else:
        texts = [text for text in (*recipe.args, *recipe.params.values()) if isinstance(text, str)]
        parts += [os.path.realpath(folder / text) for text in texts if os.path.exists(folder / text)]
    if launcher.checkout is None:
        return key_of(*parts), key_of(*parts)
    checkout = json.dumps(str(launcher.checkout))[1:-1]
    return key_of(*parts), key_of(json.dumps(parts, sort_keys=True).replace(checkout, ""))
