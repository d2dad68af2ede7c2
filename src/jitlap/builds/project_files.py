"""The user's files that some cases need, for when they run on another machine."""

import contextlib
import functools
import json
import mmap
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jitlap.builds.mentions import Mentions
from jitlap.errors import InputError
from jitlap.record.case import DATA_KEYS, WORKING_TREE, Case, spell
from jitlap.record.units import format_bytes
from jitlap.suite import workloads
from jitlap.suite.resolve import interpreter
from jitlap.text import extras
from jitlap.vcs import git

MOST_BYTES = 4_000_000_000
MOST_FILES = 50_000

_NAMING = ("command", "setup", "build", "launcher", "param", "opt", "env")
_NEVER = re.compile(r"\..*|__pycache__|node_modules|.*\.(pem|tar\.zst)")  # unless git tracks it, or a setting names it
_LOCATION = b"\x08location"  # an ONNX file that lacks this key has no external data, which spares starting Python
_LIST_LOCATIONS = """
import sys
del sys.path[0]
import json, onnx

def locations(message):
    if isinstance(message, onnx.TensorProto):
        return [entry.value for entry in message.external_data if entry.key == "location"]
    fields = [value for field, value in message.ListFields() if field.message_type]
    inside = [part for value in fields for part in ([value] if hasattr(value, "ListFields") else value)]
    return [name for part in inside for name in locations(part)]

try:
    print(json.dumps(locations(onnx.load(sys.argv[1], format="protobuf", load_external_data=False))))
except Exception:  # the case will say what is wrong with the file
    print([])
"""


@dataclass(frozen=True)
class ProjectFiles:
    """Files keep their places relative to `root`, so the paths between them hold."""

    root: Path
    files: dict[str, Path]

    def place(self, path: Path, home: Path) -> Path:
        return home / path.resolve().relative_to(self.root) if path.resolve().is_relative_to(self.root) else home

    def moved(self, case: Case, home: Path) -> Case:
        """The case as it is when `root` is at `home`."""
        text, settings = str(case.settings["workload"]), case.settings
        if own := _own(case):
            function = f":{text.rpartition(':')[2]}" if own.suffix.lower() == ".py" else ""
            if os.path.isabs(text) or own != case.folder.resolve() / text.removesuffix(function):
                settings = settings | {"workload": f"{self.place(own.parent, home) / own.name}{function}"}
        for key, (path, function) in _data(case).items():
            text = str(settings[key])
            if os.path.isabs(text) or path != case.folder.resolve() / text.removesuffix(function):
                settings = settings | {key: f"{self.place(path.parent, home) / path.name}{function}"}
        carried = case.carried and replace(case.carried, repository=self.place(case.carried.repository, home))
        return replace(case, settings=settings, folder=self.place(case.folder, home), carried=carried)


def gather(cases: Sequence[Case]) -> ProjectFiles:
    """A case with code of its own takes its project: what git tracks, and the other files that it mentions."""
    projects, named = dict.fromkeys(folder for case in cases for folder in _code_folders(case)), set[Path]()
    for case in {(case.folder, repr(case.settings)): case for case in cases}.values():
        named.update(file for path in _named(case) for file in (_bounded(_walk(path)) if path.is_dir() else [path]))
    tops = list(dict.fromkeys(map(top_of, projects)))
    present = {file: file.relative_to(top) for top in tops for file in _bounded(project_files(top))}
    mentions = Mentions(
        {spell(value) for case in cases for key, value in case.settings.items() if key.partition(".")[0] in _NAMING},
        builds=any("git" in case.settings or "build" in case.settings for case in cases),
    )
    tracked = (file for top in tops if (top / ".git").exists() for file in tracked_files(top))
    files, size = list(_bounded(sorted({*tracked, *mentions.used(present, named)}))), 0
    for file in files:
        if (size := size + file.stat().st_size) > MOST_BYTES:
            raise _too_much(file)
    folders = [*tops, *{case.folder.resolve() for case in cases}, *{file.parent for file in files}]
    root = Path(os.path.commonpath(folders))
    return ProjectFiles(root, {file.relative_to(root).as_posix(): file for file in files})


def _bounded(files: Iterable[Path]) -> Iterator[Path]:
    for count, file in enumerate(files):
        if count == MOST_FILES:
            raise _too_much(file)
        yield file


def _too_much(file: Path) -> InputError:
    return InputError(
        f"the files that go with these cases are over the limit of {format_bytes(MOST_BYTES)} or "
        f"{MOST_FILES:,} files, at {file}. Keep the suite in a folder of its own, have git ignore large "
        "data, or give that by an absolute path that every machine has"
    )


def top_of(folder: Path) -> Path:
    """Its repository, unless git ignores it."""
    top = git.ask("rev-parse", "--show-toplevel", folder=folder)
    return Path(top).resolve() if top and not git.ask("check-ignore", ".", folder=folder) else folder.resolve()


def project_files(top: Path) -> Iterator[Path]:
    if not (top / ".git").exists():
        yield from _walk(top)
        return
    yield from tracked_files(top)
    for name in git.ask("ls-files", "-z", "--others", "--exclude-standard", "--directory", folder=top).split("\0"):
        if name and not any(map(_NEVER.fullmatch, Path(name).parts)) and not (top / name / "pyvenv.cfg").exists():
            inside = (
                git.ask("--literal-pathspecs", "ls-files", "-z", "-o", "--exclude-standard", "--", name, folder=top)
                if name.endswith("/")
                else name
            )
            kept = (path for path in inside.split("\0") if path and not any(map(_NEVER.fullmatch, Path(path).parts)))
            yield from _files(top / path for path in kept)


def tracked_files(top: Path) -> Iterator[Path]:
    names = git.ask("ls-files", "-z", "--recurse-submodules", folder=top).split("\0")
    return _files(top / name for name in names if name)


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    """A link to a folder, and a clone that git does not track, stand for their files."""
    for path in paths:
        if path.is_file():
            yield path
        elif (path / ".git").exists():
            yield from project_files(path)
        elif (
            path.is_symlink()
            and not os.readlink(path).startswith("/")
            and not path.parent.resolve().is_relative_to(path.resolve())
        ):
            yield from _walk(path)


def _walk(top: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(top):
        folders[:] = [
            folder
            for folder in folders
            if not (_NEVER.fullmatch(folder) or Path(parent, folder, "pyvenv.cfg").exists())
        ]
        links = [folder for folder in folders if Path(parent, folder).is_symlink()]
        yield from _files(Path(parent, name) for name in (*names, *links) if not _NEVER.fullmatch(name))


def _own(case: Case) -> Path | None:
    """The file that the workload is."""
    if "command" in case.settings:
        return None
    with contextlib.suppress(ValueError):  # it is gone, which the case will say
        origin = workloads.resolve(str(case.settings["workload"]), case.folder)
        if file := origin.file or (None if origin.is_plugin else origin.args[0]):
            return Path(file).parent.resolve() / Path(file).name
    return None


def _data(case: Case) -> dict[str, tuple[Path, str]]:
    """The files of its inputs and its right outputs, each with its `:FUNCTION` if it is code."""
    named = {}
    for key in (key for key in DATA_KEYS if key in case.settings):
        with contextlib.suppress(ValueError):  # it is gone, which the case will say
            path, function = workloads.data_file(key, str(case.settings[key]), case.folder)
            named[key] = path.parent.resolve() / path.name, function
    return named


def _code_folders(case: Case) -> list[Path]:
    settings = case.settings
    files = [_own(case), *(path for path, _ in _data(case).values())]
    is_built = "build" in settings and settings.get("git", WORKING_TREE) == WORKING_TREE
    if code := [file for file in files if file and file.suffix.lower() == ".py"]:
        return [case.folder, *(file.parent for file in code if not file.is_relative_to(case.folder.resolve()))]
    return [case.folder] if "command" in settings or "git" in settings or is_built else []


def _named(case: Case) -> Iterator[Path]:
    """What its settings name by a relative path. An absolute one is assumed to be on the other machine too."""
    if own := _own(case):
        yield own
        yield from _files(own.parent / name for name in _external_data(own, case))
    yield from (path for path, _ in _data(case).values())
    for key, value in case.settings.items():
        is_line, start = (
            key in ("command", "setup", "pip", "launcher"),
            "" if key == "pip" else case.settings.get("cwd", ""),
        )
        if is_line or key == "workload" or key.startswith(("param.", "opt.", "env.")):
            texts = re.findall(r"[^\s'\";|&()<>=]+", spell(value)) if is_line else [spell(value).removeprefix("hf:")]
            for text in (text for text in texts if text.strip("./") and not os.path.isabs(text)):
                path = os.path.normpath(case.folder.resolve() / str(start) / text)
                is_data = os.path.isdir(path) and key not in ("command", "setup", "launcher")
                if not os.path.isabs(str(start)) and (os.path.isfile(path) or is_data):
                    yield Path(path)


def _external_data(path: Path, case: Case) -> set[str]:
    if path.suffix.lower() != ".onnx" or not (status := path.stat()).st_size:
        return set()
    python = interpreter(str(case.settings["python"]), case.folder) if "python" in case.settings else None
    names = _locations(path, python, status.st_ctime_ns)
    return {name for name in names if ".." not in name and not os.path.isabs(name)}


@functools.cache
def _locations(path: Path, python: str | None, _version: int) -> list[str]:
    """Asked of onnx in a child, since this process imports no framework. The case's interpreter may have it."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(_LOCATION) < 0:
            return []
    for program in filter(None, [sys.executable, python]):
        done = subprocess.run([program, "-c", _LIST_LOCATIONS, path], capture_output=True)
        if done.returncode == 0:
            return list(json.loads(done.stdout.splitlines()[-1]))
    mend = extras.installing(["onnx"], sys.executable)
    raise InputError(f"{path} keeps its weights in other files, and finding those takes onnx. Run: {mend}")
