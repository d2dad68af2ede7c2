"""Builds all that some cases need, and says where in a pack each file goes."""

import contextlib
import glob
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from jitlap.builds import checkouts, project_files
from jitlap.bundle.cache import key_of
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.children.once import Once
from jitlap.children.packed import HUB
from jitlap.host import machine
from jitlap.measure import kernels
from jitlap.measure.context import RunContext
from jitlap.measure.model.bundles import export_for
from jitlap.measure.model.starting import fetch_bundle
from jitlap.measure.trial import Ended, Trial
from jitlap.record.case import DATA_KEYS, WORKING_TREE, Carried, Case
from jitlap.record.pack import PackedCase
from jitlap.store.artifacts.artifact_store import files_in
from jitlap.worker.bundle import DYNAMIC_STAGES, HUB_MODELS, LAYERS, MANIFEST, Bundle
from jitlap.worker.protocol import Lengthy

_GRAPHS = ("onnx", "stablehlo", "mlir", "pt2")


class Packer:
    """`scratch` and `holds` must last until the pack is written."""

    def __init__(self, context: RunContext, cases: Sequence[Case], scratch: Path, holds: contextlib.ExitStack) -> None:
        self._context, self._scratch, self._holds = context, scratch.resolve(), holds
        self._project = project_files.gather(cases)
        self._once = Once()
        self._roots = {self._project.root: "files"}
        self._with_project: set[str] = set()
        self.files: dict[str, Path] = {}

    def add(self, case: Case, log: Path, on_step: Callable[[str], None]) -> PackedCase:
        known = (case.known_failure.reason, case.known_failure.status) if case.known_failure else None
        entry = PackedCase(case=case.name, settings=case.settings, implied=sorted(case.implied), known_failure=known)
        if builds_here := "build" in case.settings and case.settings.get("git", WORKING_TREE) == WORKING_TREE:
            top = project_files.top_of(case.folder)
            case = self._project.moved(replace(case, carried=Carried(top, None, str(top))), self._copy(case))
        if "target" in case.settings:  # this machine need not have the device
            case = replace(case, settings={key: value for key, value in case.settings.items() if key != "device"})
        case = replace(case, settings={key: value for key, value in case.settings.items() if key != "copies"})
        with self._context.trial(case, log, on_step) as trial, contextlib.suppress(Ended):
            with trial.blamed():
                if builds_here:
                    self._build(trial.launcher)
                    trial.launcher = replace(trial.launcher, is_built=True)
            trial.equip(self._context.builds)
            with trial.blamed():
                is_code = trial.is_command or self._model(trial, entry)
                self._sources(trial.launcher, entry, is_code)
        if trial.fault:
            entry.status, entry.reason = trial.fault.status, trial.result([]).reason
        return entry

    def _copy(self, case: Case) -> Path:
        """The working tree is only read, so each build has a copy of it."""
        if not (home := self._scratch / (name := f"trees/{key_of(case.settings['build'])}")).exists():
            home.mkdir(parents=True)
            self._roots = {home: name} | self._roots
            for name, path in self._project.files.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, home / name)
        return home

    def _build(self, launcher: Launcher) -> None:
        assert launcher.case.carried
        top = launcher.case.carried.repository
        self._once(
            top, launcher, lambda: checkouts.build(launcher, top, Lengthy("building a copy of the working tree"))
        )

    def _model(self, trial: Trial, entry: PackedCase) -> bool:
        """Returns whether the case runs the model's own code."""
        launcher, facts = trial.launcher, trial.facts
        facts.holds = self._holds
        wanted = fetch_bundle(launcher, self._context.bundles, trial.launcher.allowance(), facts)
        assert facts.bundle
        if wanted["packs"] and (trial.is_compile_only or launcher.case.device_kind == "cpu"):
            (store := self._scratch / f"programs/{key_of(entry.case)}").mkdir(parents=True)
            captures = kernels.are_expected(launcher.case.settings)
            with trial.start_worker(launcher.allowance(), store, "capture" if captures else "time") as worker:
                worker.begin_compile()
                worker.finish_compile()
                if captures:
                    kernels.check(launcher.case.settings, worker.capture())
            entry.program = store.relative_to(self._scratch).as_posix()
            entry.compiler, entry.compile_ns = facts.compiler, worker.compile_ns
            if not trial.is_compile_only:
                is_for_host = facts.compiler and "host" in facts.compiler.options.values()
                entry.cpu_features = machine.cpu_features() if is_for_host else []
            self.files |= {
                f"{entry.program}/{name}": path for name, path in files_in(store).items() if ".dumps/" not in name
            }
        entry.bundle, entry.workload_digest = f"bundles/{facts.bundle.folder.name}", facts.workload_digest
        self._bundle(facts.bundle, entry, graph := export_for(facts.bundle, wanted), launcher)
        return graph == "module" or facts.bundle.traits.needs_module

    def _bundle(self, bundle: Bundle, entry: PackedCase, graph: str, launcher: Launcher) -> None:
        """With only the graph that the case reads, and with its recipe's paths as they are in the pack."""
        feeds_weights = any(stage.changing_weights for stage in bundle.stages)
        for name, path in files_in(bundle.folder).items():
            top = name.partition("/")[0]
            if top == LAYERS:
                is_needed = False
            elif top.partition("-")[0] in _GRAPHS:
                is_needed = (not entry.program or path.name == DYNAMIC_STAGES) and top in (
                    graph,
                    bundle.recipe.file_kind,
                )
            else:
                is_needed = top != "weights" or not entry.program or bundle.traits.needs_module or feeds_weights
            if is_needed and path.name not in ("fingerprints.json", HUB_MODELS):
                self.files[f"{entry.bundle}/{name}"] = path
        if launcher.tree:
            self._root_of(launcher)
        recipe = bundle.recipe
        args = [self._inside(Path(text)) if Path(text).is_absolute() else text for text in recipe.args]
        recipe = replace(recipe, file=recipe.file and self._inside(Path(recipe.file)), args=args)
        # The bundle has the data of these, so their names will do.
        named = {key: Path(text).name for key in DATA_KEYS if (text := getattr(recipe, key))}
        recipe = replace(recipe, **named)  # type: ignore[arg-type]
        (home := self._scratch / str(entry.bundle)).mkdir(parents=True, exist_ok=True)
        replace(bundle, folder=home, recipe=recipe).write()
        self.files[f"{entry.bundle}/{MANIFEST}"] = home / MANIFEST
        if (graph == "module" or bundle.traits.needs_module) and (listing := bundle.folder / HUB_MODELS).exists():
            for model in map(Path, json.loads(listing.read_bytes())):
                inside = (path for part in ("refs", "snapshots", ".no_exist") for path in (model / part).rglob("*"))
                self.files |= {f"{HUB}/{path.relative_to(model.parent)}": path for path in inside if path.is_file()}

    def _sources(self, launcher: Launcher, entry: PackedCase, is_code: bool) -> None:
        tree, case = launcher.tree, launcher.case
        if tree:
            entry.tree, entry.commit = self._root_of(launcher), tree.commit
            entry.import_roots = list(map(self._inside, tree.import_roots))
        if tree and tree.commit:
            self.files |= {self._inside(path): path for path in project_files.tracked_files(tree.root)}
        names_files = any(key.startswith("opt.") for key in case.settings) and not entry.program
        home = next(
            (name for root, name in self._roots.items() if case.carried and case.folder.is_relative_to(root)), "files"
        )
        if (is_code or names_files or (tree and not tree.commit)) and home not in self._with_project:
            self._with_project.add(home)
            self.files = {f"{home}/{name}": path for name, path in self._project.files.items()} | self.files
        entry.folder = self._inside(launcher.folder)
        top = tree.root if tree else case.carried.repository if case.carried else project_files.top_of(case.folder)
        for pattern in str(case.settings.get("build_outputs", "")).splitlines():
            matches = [top / name for name in glob.glob(pattern, root_dir=top, recursive=True)]
            built = [path for match in matches for path in (match, *match.rglob("*")) if path.is_file()]
            if not built or ".." in Path(pattern).parts or Path(pattern).is_absolute():
                raise Fault(
                    "failed", f"the build left no {pattern} inside its folder. Correct build_outputs", "checkout"
                )
            self.files |= {f"{self._inside(top)}/{path.relative_to(top).as_posix()}": path for path in built}

    def _root_of(self, launcher: Launcher) -> str:
        assert launcher.tree
        if launcher.tree.commit:
            self._roots = {launcher.tree.root: f"trees/{key_of(launcher.tree.root)}"} | self._roots
        return self._inside(launcher.tree.root)

    def _inside(self, path: Path) -> str:
        real = path.parent.resolve() / path.name if path.is_file() else path.resolve()
        for root, name in self._roots.items():
            if real.is_relative_to(root):
                return (name / real.relative_to(root)).as_posix()
        return f"files/{path.name}"
