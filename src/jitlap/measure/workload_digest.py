"""A digest of a case's workload that is the same on every machine, and changes when someone edits the workload."""

import contextlib
import functools
import os
import re
from pathlib import Path

from jitlap.bundle import fingerprints
from jitlap.bundle.cache import key_of
from jitlap.record.case import Settings
from jitlap.worker.bundle import Bundle

_MEASURING = ("command", "setup", "format", "format_file", "metric", "unit", "skip", "last")
_SCRIPT = re.compile(r"[\w./+-]+\.(?:py|sh)\b")


def of_bundle(bundle: Bundle, checkout: Path | None) -> str:
    """Of its stages, its weights' names and size, its own file, and what that read from the same folder.

    The weights' values are left out, since seeded ones can differ in their last bit from one CPU to another.
    """
    recipe = bundle.recipe
    own = [Path(text).resolve() for text in (recipe.file, *recipe.args[:1]) if text and Path(text).is_absolute()]
    folders = {path if path.is_dir() else path.parent for path in own}
    read = fingerprints.digests(bundle.folder, checkout) if folders or recipe.inputs else {}
    near = (path for path in read if _home(path) in folders and os.path.isfile(path))
    files = sorted((os.path.basename(path), read[path]) for path in near)
    if recipe.inputs:
        files += sorted((Path(path).name, read[path]) for path in read if Path(path).is_relative_to(recipe.inputs))
    stages = [(stage.name, stage.inputs, stage.outputs) for stage in bundle.stages]
    sizes = sorted((path.name, path.stat().st_size) for path in bundle.folder.glob("inputs/*"))
    return key_of(stages, sizes, bundle.weights, bundle.weight_bytes, files)


def _home(path: str) -> Path:
    return Path(path).resolve().parent if os.path.islink(path) else _resolved(os.path.dirname(path))


@functools.cache  # a bundle has thousands of sources, in a few hundred folders
def _resolved(folder: str) -> Path:
    return Path(folder).resolve()


def of_command(settings: Settings, folder: Path) -> str:
    """Of its line, of how its figures are read, and of the scripts that the line names."""
    scripts = []
    for name in _SCRIPT.findall(str(settings["command"])):
        with contextlib.suppress(OSError):
            scripts += [(folder / name).read_bytes().hex()] if (folder / name).is_file() else []
    return key_of({key: value for key, value in settings.items() if key.partition(".")[0] in _MEASURING}, scripts)
