"""Gets the bundle that a backend asks for, from the cache or from a pack."""

from pathlib import Path

from jitlap.bundle import fingerprints
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.measure import workload_digest
from jitlap.measure.model import bundles, checks
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.partial_result import PartialResult
from jitlap.record.result import Compiler
from jitlap.suite import registry
from jitlap.worker.bundle import Bundle
from jitlap.worker.messages import Wanted

REFUSED = "refused"
"""The phase of a case whose `git` setting had no effect."""

_FILES = {"onnx": "an ONNX file", "mlir": "a .mlir or .hlo file"}


def fetch(launcher: Launcher, source: Bundles, facts: PartialResult, wanted: Wanted) -> None:
    assert facts.recipe is not None
    graph = wanted["export"]
    if (kind := facts.recipe.file_kind) not in (None, wanted["graph"], *wanted["files"]):
        able = registry.backends_that(lambda backend: kind in (backend.graph, *backend.files))
        raise Fault("unsupported", f"this backend cannot take {_FILES[str(kind)]}. {able} can")
    if kind and facts.recipe.trains:
        raise Fault("unsupported", f"{_FILES[kind]} has no gradients. For mode=train, give the model that it came from")
    if packed := launcher.packed:
        facts.bundle, facts.workload_digest = packed.bundle, packed.entry.workload_digest
        graph = bundles.export_for(facts.bundle, wanted)
        if not (packed.program or kind or graph == "module" or (facts.bundle.folder / graph).is_dir()):
            raise Fault("unavailable", f"the pack has no graph for this device ({graph}). Pack it with device set")
    else:
        facts.bundle = source.get(launcher, facts.recipe, wanted, facts.holds)
        if facts.recipe.is_layers:
            return
        facts.workload_digest = workload_digest.of_bundle(facts.bundle, launcher.checkout)
    facts.notes += checks.caveats(facts.bundle, graph)


def refuse_idle_checkout(launcher: Launcher, compiler: Compiler, bundle: Bundle) -> None:
    """Otherwise two commits would be called the same, with the installed compiler running on both sides."""
    if launcher.tree is None or launcher.tree.commit is None:
        return
    used = [Path(compiler.location or "/"), *map(Path, fingerprints.digests(bundle.folder, launcher.checkout))]
    if not any(path.is_relative_to(launcher.tree.root) for path in used):
        raise Fault(
            "unavailable",
            f"git={launcher.case.settings['git']} supplied no compiler, workload or command: {compiler.name} came "
            f"from {compiler.location}. Set import_root to the folder that holds {compiler.name.partition('.')[0]}, "
            "or commit the workload",
            REFUSED,
        )
