"""What differs among IREE's versions."""

import importlib
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jitlap.worker.errors import Unsupported


def known_flags(compiler: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of jitlap's own choices that this build has. The runtime's, with underscores, have not changed."""
    printed = subprocess.run([compiler, "--help-hidden"], capture_output=True, text=True, errors="replace").stdout
    known = set(re.findall(r"^ +--([\w-]+)", printed, re.MULTILINE))
    return {name: value for name, value in flags.items() if name in known or "_" in name or not known}


def tool(name: str) -> str:
    """One of the runtime's. `iree-profile` came with 3.12."""
    if not (path := Path(importlib.import_module("iree._runtime_libs").__path__[0], name)).exists():
        raise Unsupported(f"this build of IREE has no {name}. Use a newer one")
    return str(path)


def disassembly(module: Path) -> str:
    command = [tool("iree-dump-module"), "--output=disassembly", str(module)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Unsupported("this build of IREE cannot disassemble a module")
    return done.stdout
