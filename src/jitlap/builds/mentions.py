"""Picks the untracked files that some cases use. One that nothing mentions may be anything, such as a login."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

_SCRIPTS = (".py", ".sh", ".bash", ".pl", ".cmake", ".mk")
_SOURCES = re.compile(r"\.(pyi|pyx|c|cc|cpp|h|hpp|cu|cuh|hip|cl|metal|rs|td|mlir|ll|inc|in|bzl)")
_BUILD_FILES = re.compile(
    r"[Mm]akefile|CMakeLists\.txt|meson\.build|BUILD(\.bazel)?|(Cargo|pyproject)\.toml|(setup|conftest)\.py"
)
_PRIVATE = re.compile(
    r"credential|secret|passw|(?<![a-z])(token|auth)(?![a-z])|^id_|service.?account|\.(key|p12|pfx|env)$"
)
_PATH_PART = re.compile(r"(?<=['\"/])[\w.+-]+(?=['\"/])|[\w.+-]+(?=/)")
_LONGEST_SCRIPT = 4 << 20


class Mentions:
    """Of files and folders, in the cases' settings and in the scripts that those lead to."""

    def __init__(self, settings: Iterable[str], builds: bool) -> None:
        self._builds = builds
        self._words, self._folders = set[str](), set[str]()
        for text in settings:
            self._folders |= self._take(text)

    def used(self, files: dict[Path, Path], named: Collection[Path]) -> set[Path]:
        """`files` are those of the projects, each with its path there."""
        reached, fresh = set[Path](), set(named)
        while True:
            for script in fresh:
                if _is_script(script) and script.is_file() and script.stat().st_size < _LONGEST_SCRIPT:
                    self._take(script.read_text("latin-1"))
            reached |= fresh
            if not (fresh := {file for file, inside in files.items() if file not in reached and self._has(inside)}):
                return reached

    def _take(self, text: str) -> set[str]:
        words = set(re.findall(r"[\w.+-]+", text))
        self._words |= words | set(re.findall(r"\w+", text))
        self._folders |= set(_PATH_PART.findall(text))
        return words

    def _has(self, path: Path) -> bool:
        module = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        if path.name in self._words or (path.suffix == ".py" and module in self._words):
            return True
        is_code = path.suffix in _SCRIPTS or bool(_SOURCES.fullmatch(path.suffix))
        is_source = bool(_BUILD_FILES.fullmatch(path.name)) or (self._builds and is_code)
        return (is_source or not self._folders.isdisjoint(path.parts[:-1])) and not _PRIVATE.search(path.name.lower())


def _is_script(path: Path) -> bool:
    return path.suffix.lower() in (*_SCRIPTS, "") or bool(_BUILD_FILES.fullmatch(path.name))
