"""A digest of a case's workload that is the same on every machine, and changes when someone edits the workload."""

import contextlib
import functools
import re
from pathlib import Path

from jitlap.bundle import fingerprints
from jitlap.bundle.cache import key_of
from jitlap.record.case import Settings
from jitlap.worker.bundle import Bundle

_MEASURING = ("command", "setup", "format", "format_file", "metric", "unit", "skip", "last")
_SCRIPT = re.compile(r"[\w./+-]+\.(?:py|sh)\b")


def of_bundle(bundle: Bundle) -> str:
    """Of its stages, its weights' names and size, its own file, and what that read from the same folder.

    The weights' values are left out, since seeded ones can differ in their last bit from one CPU to another.
    """
    recipe = bundle.recipe
    own = [Path(text).resolve() for text in (recipe.file, *recipe.args[:1]) if text and Path(text).is_absolute()]
    folders = {path if path.is_dir() else path.parent for path in own}
    read = fingerprints.digests(bundle.folder) if folders else {}  # there are thousands, and a built-in owns none
    resolve = functools.cache(Path.resolve)
    homes = {path: path.resolve().parent if path.is_symlink() else resolve(path.parent) for path in read}
    files = sorted((path.name, read[path]) for path in read if homes[path] in folders and path.is_file())
    if recipe.inputs:
        given = fingerprints.digests(bundle.folder).items()
        files += sorted((path.name, digest) for path, digest in given if path.is_relative_to(recipe.inputs))
    stages = [(stage.name, stage.inputs, stage.outputs) for stage in bundle.stages]
    sizes = sorted((path.name, path.stat().st_size) for path in bundle.folder.glob("inputs/*"))
    return key_of(stages, sizes, bundle.weights, bundle.weight_bytes, files)


def of_command(settings: Settings, folder: Path) -> str:
    """Of its line, of how its figures are read, and of the scripts that the line names."""
    scripts = []
    for name in _SCRIPT.findall(str(settings["command"])):
        with contextlib.suppress(OSError):
            scripts += [(folder / name).read_bytes().hex()] if (folder / name).is_file() else []
    return key_of({key: value for key, value in settings.items() if key.partition(".")[0] in _MEASURING}, scripts)
