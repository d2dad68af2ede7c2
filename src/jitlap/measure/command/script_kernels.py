"""Runs a command case once with a hook in its Python processes, and collects the kernels that they compile."""

import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from jitlap.children.child import Allowance, Fault
from jitlap.children.launch import Launcher
from jitlap.measure.command import command
from jitlap.measure.partial_result import PartialResult
from jitlap.record.kernels import Capture
from jitlap.suite import registry
from jitlap.worker.errors import summarise
from jitlap.worker.kernels import Collection, Launch

_FOLDER = "JITLAP_KERNELS"
_ASSIGNMENT = re.compile(r"(?<![^\s;&|('\"])PYTHONPATH=")

# It runs in any Python, makes jitlap and the hooks importable, and then hands over to the module of the same name.
_SITE = """
import importlib.machinery, importlib.util, os, sys
here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
if sys.version_info >= (3, 10):
    spec = importlib.util.spec_from_file_location("jitlap", {origin!r})
    sys.modules["jitlap"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["jitlap"])
    sys.meta_path.append(importlib.import_module("jitlap.worker.boot").Packages({origins!r}))
    importlib.import_module("jitlap.backends.common.script_hook").install(here, {hooks!r})
if importlib.machinery.PathFinder.find_spec("sitecustomize"):
    del sys.modules["sitecustomize"]
    import sitecustomize
"""


def capture(launcher: Launcher, allowance: Allowance, facts: PartialResult, keep_in: Path) -> None:
    """Sets `facts.capture`, also where the command then gives a wrong answer."""
    with tempfile.TemporaryDirectory(prefix="jitlap-") as name:
        folder = Path(name)
        backends = map(registry.declared, registry.backends())
        hooks = {module: hook for backend in backends for module, hook in backend.script_hooks.items()}
        origins = registry.origins(*hooks.values())
        site = _SITE.format(origin=origins["jitlap"], origins=origins, hooks=hooks)
        (folder / "sitecustomize.py").write_text(site, "utf-8")
        try:
            command.measure(_hooked(launcher, folder), allowance, facts, keep_in)
        except Fault as fault:
            facts.capture = _collect(folder) if fault.status == "wrong" else None
            raise
        facts.capture = _collect(folder)


def _hooked(launcher: Launcher, folder: Path) -> Launcher:
    """Many lines start with `PYTHONPATH=.`, which would drop the hook."""
    line = _ASSIGNMENT.sub(f'PYTHONPATH="${_FOLDER}"{os.pathsep}', str(launcher.case.settings["command"]))
    start = f'export PYTHONPATH="${_FOLDER}${{PYTHONPATH:+{os.pathsep}$PYTHONPATH}}"; '
    settings = launcher.case.settings | {"command": start + line, f"env.{_FOLDER}": str(folder)}
    return replace(launcher, case=replace(launcher.case, settings=settings))


def _collect(folder: Path) -> Capture:
    collection, autotunes = Collection(), False
    for path in sorted(folder.glob("*.json")):
        program = json.loads(path.read_bytes())
        if error := program.get("error"):
            raise Fault("failed", f"its compiler is a version that jitlap cannot read: {summarise(error)}", "capture")
        collection.add([Launch(**launch) for launch in program["launches"]])
        autotunes |= program["autotunes"]
    return Capture.model_validate({"kernels": collection.kernels, "nodes": collection.nodes, "autotunes": autotunes})
