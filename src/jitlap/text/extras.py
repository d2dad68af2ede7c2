"""Words the command that installs an extra. It names the packages, since an index's `jitlap` is not this project."""

import importlib.metadata
import importlib.util
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement


def command(*extras: str) -> str:
    wanted = {name: text for extra in extras for name, text in requirements(extra).items()}
    return installing(sorted(wanted.values()), sys.executable)


def installing(packages: Iterable[str], python: str) -> str:
    has_pip = importlib.util.find_spec("pip") if python == sys.executable else any(Path(python).parent.glob("pip*"))
    installer = [python, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", python]
    return shlex.join([*installer, *packages])


def requirements(extra: str) -> dict[str, str]:
    """What an extra installs, by the distribution's name."""
    by_name: dict[str, str] = {}
    for requirement in map(Requirement, importlib.metadata.requires("jitlap") or []):
        if requirement.marker and requirement.marker.evaluate({"extra": extra}):
            requirement.marker = None
            if requirement.name == "jitlap":
                for inner in requirement.extras:
                    by_name |= requirements(inner)
            else:
                by_name[requirement.name] = str(requirement)
    return by_name
