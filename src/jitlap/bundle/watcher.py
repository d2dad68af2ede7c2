"""Finds the files that a workload was made from, by watching what its process imports and opens.

Those are its file, the modules that it imported, the local files and folders that it read, the files that it looked for
in vain, the links that it followed and the safetensors files that it loaded. Native code may read unseen, so any file
also counts whose path its code, a param or a variable spells out or joins. Commits share a bundle while the files that
it read from the checkout are the same, and no new module there would be imported. A model that starts a program or
loads a native library gets a bundle for each commit, as does a tracked ONNX, MLIR or PT2 file.
"""

import ast
import contextlib
import functools
import importlib.util
import os
import pathlib
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from jitlap.worker.sources import CHECKOUT, IMPORT_ROOTS, READS, is_local

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/share/", "/usr/lib/")
_SEARCHES_FOR_MODULES = re.compile(r"importlib|pkgutil|pkg_resources")
_READ_NATIVELY = ("*.safetensors", "*.h5", "*.gguf")  # their readers open files without telling Python
_SNAPSHOT = re.compile(r"(.*/models--[^/]+)/snapshots/([^/]+)/")
_PATH_MODULES = re.compile(r"genericpath|posixpath|pathlib|glob\.py")
_UNSEEN_READERS = ("subprocess.Popen", "os.system", "os.posix_spawn", "ctypes.dlopen")
_LAUNCHING_MODULES = re.compile(r"/subprocess\.py|\bos(\.py|>)|ctypes|/torch/(_ops|utils/cpp_extension)\.py")


class Watcher:
    """It is made once, in a builder's own process."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._named: set[str] = set()
        self._asked: set[str] = set()  # by the user's code: is it there, where does it lead
        self._spelled: set[str] = set()  # by the user's code, which may hand it to native code
        self._sought: set[str] = set()  # the names of modules, found or not
        self._telling: set[int] = set()
        self._scratch = os.path.join(tempfile.gettempdir(), "")  # which holds those of this process's forks
        self._reads_unseen = False
        sys.addaudithook(self._hear)
        for owner, name in ((os, "stat"), (os, "access"), (os, "readlink")):  # these raise no audit event
            self._overhear(owner, name, lambda given, _: self._by_user(self._asked, given[0]))
        for owner, name in ((os.path, "join"), (pathlib.PurePath, "__truediv__")):  # type: ignore[assignment]
            self._overhear(owner, name, lambda _, path: self._by_user(self._spelled, path))
        with contextlib.suppress(ImportError):
            safetensors = importlib.import_module("safetensors")
            self._overhear(
                safetensors, "safe_open", lambda given, _: self._read.update(map(os.path.abspath, given[:1]))
            )

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path, _, flags = arguments
            (self._write if flags & (os.O_WRONLY | os.O_CREAT) else self._read.add)(os.path.abspath(os.fsdecode(path)))
        elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            if not _SEARCHES_FOR_MODULES.search(sys._getframe(1).f_code.co_filename):
                self._read.add(os.path.abspath(os.fsdecode(arguments[0] or ".")))
        elif event == "import":
            self._sought.add(arguments[0])
        elif event in _UNSEEN_READERS:
            self._reads_unseen |= _is_users(_caller(sys._getframe(1), _LAUNCHING_MODULES))
        elif event == READS:
            self._named.add(arguments[0])
        elif event == "os.rename":  # how downloads arrive
            self._write(os.path.abspath(os.fsdecode(arguments[1])))

    def _write(self, path: str) -> None:
        """A file that was looked for, and is made because it is missing, will be read the next time."""
        if os.path.lexists(path) or not (path in self._asked or path in self._read):
            self._written.add(path)

    def _overhear(self, owner: Any, name: str, tell: Callable[[tuple[Any, ...], Any], None]) -> None:
        function = getattr(owner, name)

        @functools.wraps(function, updated=())
        def overheard(*given: Any, **named: Any) -> Any:
            result = None
            try:
                return (result := function(*given, **named))
            finally:
                if (thread := threading.get_ident()) not in self._telling:  # since that calls these functions too
                    self._telling.add(thread)
                    with contextlib.suppress(TypeError, OSError):
                        tell(given or (named.get("filename") or named.get("path"),), result)
                    self._telling.remove(thread)

        setattr(owner, name, overheard)

    def _by_user(self, paths: set[str], path: object) -> None:
        if isinstance(path, str | os.PathLike) and _is_users(_caller(sys._getframe(3), _PATH_MODULES)):
            paths.add(os.path.normpath(f"{os.getcwd()}/{text}" if (text := os.fsdecode(path))[:1] != "/" else text))

    def add(self, path: Path) -> None:
        self._read.add(str(path))

    def forget_installed(self) -> None:
        """After importing a framework, so that each fork need not sift its thousands of reads."""
        self._read = {path for path in self._read if is_local(path) or _is_in_checkout(path)}

    def hub_models(self) -> dict[str, str]:
        """The folders of the hub's cache that were read, each with its revision."""
        return {match[1]: match[2] for match in map(_SNAPSHOT.match, sorted(self._read)) if match}

    def hub_refs(self) -> set[str]:
        """The files in which the hub's client keeps the revision that a branch is at."""
        homes = tuple(f"{folder}/refs/" for folder in self.hub_models())
        return {path for path in self._read | self._written if path.startswith(homes) and os.path.isfile(path)}

    def sources(self, cache: str, texts: Iterable[object] = ()) -> set[str]:
        """Every imported Python file, installed ones too, and each path of the user's that was read or looked for.

        Native code opens files unseen, so those count too that the user's code spells out or that `texts` name.
        """
        ignored = (*_SYSTEM, *(os.path.join(folder, "") for folder in (cache, *_download_folders())))
        imported = imported_files()
        spelled = {
            os.path.abspath(text)
            for text in (*texts, *_literals(imported))
            if isinstance(text, str) and text.isprintable()
        }
        asked = {path for path in set(self._asked) if os.path.islink(path) or not os.path.isdir(path)}
        read = {source for path in set(self._read) if os.path.exists(source := _source_of(path)) or path[-4:] != ".pyc"}
        read = (read | asked | set(filter(os.path.isfile, spelled | self._spelled))) - self._written
        opened = {path for path in read if is_local(path) and not f"{path}/".startswith(ignored)}
        opened.update(filter(_is_in_checkout, read))  # which lies in the cache
        for folder in {Path(path).parent for path in opened if os.path.isfile(path)}:
            opened.update(str(path) for pattern in _READ_NATIVELY for path in folder.glob(pattern))
        others = opened | self._named | self._unused_names()
        kept = {path for path in others if os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)}
        return {path for path in imported | kept if not path.startswith(self._scratch)}

    def is_whole(self) -> bool:
        """Whether the sources tell all that came from the checkout. Its programs and libraries may read anything."""
        native = (file for file in imported_files() if not file.endswith(".py") and _is_in_checkout(file))
        return not (self._reads_unseen or any(native))

    def _unused_names(self) -> set[str]:
        """Where another commit could have a module that would be imported in place of one, or where none was found."""
        roots = os.environ.get("PYTHONPATH", "").split(os.pathsep)[: int(os.environ.get(IMPORT_ROOTS, 0))]
        roots += [folder for folder in sys.path if folder not in roots]
        names = {name.replace(".", "/") for name in (*self._sought, *sys.modules)}
        stems = (f"{root}/{name}" for root in filter(_is_in_checkout, roots) for name in names)
        near = (stem for stem in stems if os.path.isdir(os.path.dirname(stem)))
        return {path for stem in near for path in (f"{stem}.py", f"{stem}/__init__.py") if not os.path.exists(path)}


_is_users = functools.cache(is_local)
_is_file = functools.cache(os.path.isfile)


def imported_files() -> set[str]:
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
    named = (file for file in files if isinstance(file, str) and file.startswith("/"))
    return {file for file in named if (file.endswith(".py") or _is_users(file)) and _is_file(file)}


def _is_in_checkout(path: str) -> bool:
    return CHECKOUT in os.environ and f"{path}/".startswith(f"{os.environ[CHECKOUT]}/")


def _caller(frame: Any, passed_over: re.Pattern[str]) -> str:
    """The file of the first frame from here up that is not of this module or one of those."""
    while frame and (frame.f_code.co_filename == __file__ or passed_over.search(frame.f_code.co_filename)):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""


def _literals(files: Iterable[str]) -> Iterator[str]:
    for file in (file for file in files if file.endswith(".py") and _is_users(file)):
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            nodes = ast.walk(ast.parse(Path(file).read_bytes()))
            yield from (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def _source_of(path: str) -> str:
    """A module that is loaded by its path may be read only as cached bytecode."""
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _download_folders() -> list[str]:
    """The hub's client keeps locks, tokens and markers there, which change with no bearing on a model."""
    hub = sys.modules.get("huggingface_hub.constants")
    return [hub.HF_HOME, hub.HF_HUB_CACHE] if hub else []
