"""Starts a child in any interpreter: `python boot.py SERVICE PACKAGES_JSON`.

The packages (jitlap, and a plugin's if there is one) become importable one by one, from their own files. The
folder around them does not, because it holds our versions of the very compilers under test.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec


class Packages:
    def __init__(self, origins: dict[str, str]) -> None:
        self._origins = origins

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        origin = self._origins.get(name)
        if origin is None:
            return None
        if not os.path.isdir(origin):
            return importlib.util.spec_from_file_location(name, origin)
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = [origin]
        return namespace


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    service, origins = sys.argv[1:]
    del sys.argv[1:]  # a workload file may parse the arguments when it is imported
    sys.meta_path.insert(0, Packages(json.loads(origins)))

    from jitlap.worker.protocol import serve

    serve(service)


if __name__ == "__main__":
    main()
