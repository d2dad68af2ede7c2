"""Makes sure that the Python code which is measured is that of the commit under which it is filed."""

import filecmp
import json
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from jitlap.children.launch import Launcher
from jitlap.errors import InputError
from jitlap.record.case import Case, Settings
from jitlap.record.result import Compiler
from jitlap.suite import registry
from jitlap.vcs import git

_USUAL = ("src", "python", ".")
_ASK_FOR_PATHS = """
import json, os, sys
maps = [getattr(module, "MAPPING", {}) for name, module in sys.modules.items() if name.startswith("__editable__")]
print(json.dumps(sys.path + [os.path.dirname(path) for mapping in maps for path in mapping.values()]))
"""


def of(settings: Settings, root: Path) -> list[Path]:
    if "import_root" in settings:
        return [root / name for name in str(settings["import_root"]).splitlines()]
    usual = (root / name for name in _USUAL if name == "." or not (root / name / "__init__.py").exists())
    return [folder for folder in usual if folder.is_dir()]


def interpreters(launcher: Launcher) -> list[str]:
    """Those that the case's code may run in."""
    is_open = "command" in launcher.case.settings and not {"python", "pip"} & launcher.case.settings.keys()
    on_path = map(shutil.which, ("python", "python3") if is_open else ())
    return list(dict.fromkeys(filter(None, [launcher.python, *on_path])))


def searched_by(pythons: Iterable[str]) -> list[Path]:
    """The folders that they import from, where an editable install or PYTHONPATH may put the working tree."""
    folders = []
    for python in pythons:
        try:
            printed = subprocess.run([python, "-c", _ASK_FOR_PATHS], capture_output=True, timeout=60).stdout
            folders += [Path(path) for path in json.loads(printed.splitlines()[-1]) if path]
        except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):  # the case will say what is wrong with it
            continue
    return folders


def mislabelled(launcher: Launcher, compiler: Compiler) -> str | None:
    """Why not to go on, if this is the compiler's own repository and the worker has imported another copy."""
    if not launcher.is_filed or _is_chosen(launcher.case.settings) or not compiler.location or not (top := _top()):
        return None
    for own in _sources_of(compiler.name, launcher.case.settings, top):
        if not _is_installed_from(own, Path(compiler.location)):
            return (
                f"this is the repository of {compiler.name}, but the copy in {compiler.location} has other code. "
                f"To measure this tree, add `--set git=.`. To measure that copy, add `--set python={launcher.python}`"
            )
    return None


def refuse_agents_copies(cases: Sequence[Case]) -> None:
    """In a compiler's own repository, nothing says that an agent's copy has this tree's code."""
    if not (top := _top()):
        return
    for case in (case for case in cases if not _is_chosen(case.settings)):
        backends = registry.backends() if "command" in case.settings else [str(case.settings["backend"])]
        for package in (registry.declared(backend).package for backend in backends):
            if _sources_of(package, case.settings, top):
                raise InputError(
                    f"{case.name}: this is the repository of {package}, and an agent's copy may have other code. "
                    "To measure this tree, add `--set git=.`. To measure that copy, name its interpreter with `python`"
                )


def overshadowed(launcher: Launcher, searched: Callable[[], list[Path]]) -> list[Path]:
    """The repository's roots with a package of which a command would import another copy, with other code."""
    if not launcher.is_filed or _is_chosen(launcher.case.settings) or not (top := _top()):
        return []

    def has_rival(own: Path) -> bool:
        installed = next((folder / own.name for folder in searched() if (folder / own.name).is_dir()), None)
        return installed is not None and bool(_tracked_code(own)) and not _is_installed_from(own, installed)

    roots = of(launcher.case.settings, top)
    return [root for root in roots if any(has_rival(file.parent) for file in root.glob("*/__init__.py"))]


def _is_chosen(settings: Settings) -> bool:
    return bool({"git", "python", "pip"} & settings.keys())


def _top() -> Path | None:
    return Path(top) if (top := git.ask("rev-parse", "--show-toplevel")) else None


def _sources_of(package: str, settings: Settings, top: Path) -> list[Path]:
    backends = map(registry.declared, registry.backends())
    roots = (*of(settings, top), *(top / name for backend in backends for name in backend.source_folders))
    return [own for root in roots if "__init__.py" in _tracked_code(own := root.joinpath(*package.split(".")))]


def _tracked_code(folder: Path) -> list[str]:
    return git.ask("ls-files", "-z", "*.py", folder=folder).split("\0")[:-1] if folder.is_dir() else []


def _is_installed_from(own: Path, installed: Path) -> bool:
    """A wheel leaves some files out."""
    same, different, _ = filecmp.cmpfiles(own, installed, _tracked_code(own), shallow=False)
    return bool(same) and not different
