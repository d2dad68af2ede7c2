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
    found: dict[str, str] = {}
    for one in map(Requirement, importlib.metadata.requires("jitlap") or []):
        if one.marker and one.marker.evaluate({"extra": extra}):
            one.marker = None
            for inner in map(requirements, one.extras) if one.name == "jitlap" else [{one.name: str(one)}]:
                found |= inner
    return found
