"""The kernels that `replay --save` keeps: one file for each name and commit."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from filelock import FileLock

from jitlap.errors import InputError
from jitlap.record.job import check_format
from jitlap.record.kernel_reference import KernelReference, SavedCase
from jitlap.store.files import reading, write_whole
from jitlap.worker.errors import suggest

_SUFFIX = ".json.gz"
_NAME = re.compile(r"\w[\w./+-]{0,59}")
_MEND = "Save it again, or restore it"


class References:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def prepare(self, name: str) -> None:
        """Finds out before the work that its result can be kept."""
        try:
            self._home(name, "--save").mkdir(parents=True, exist_ok=True)
            (self._home(name, "--save") / ".lock").touch()
        except OSError as error:
            raise InputError(f"--save: cannot write to {self._folder}: {error.strerror}. Give --references") from None

    def save(self, reference: KernelReference) -> None:
        """Other cases that were saved at that commit stay, so several jobs can each save a part of a suite."""
        home = self._home(reference.name, "--save")
        path = home / f"{reference.commit or 'none'}{'-dirty' if reference.dirty else ''}{_SUFFIX}"
        with FileLock(home / ".lock"):
            if path.exists():
                keys = {case.key for case in reference.cases}
                others = [case for case in _earlier(path) if case.key not in keys]
                reference = reference.model_copy(update={"cases": [*others, *reference.cases]})
            data = reference.model_dump_json().encode()
            write_whole(path, gzip.compress(data, compresslevel=6, mtime=int(reference.saved.timestamp())))

    def find(self, text: str, ancestors: Iterable[str]) -> tuple[KernelReference, bool]:
        """`NAME@COMMIT`, or else the one at the first of `ancestors` that has one, or else the last one saved.

        Also says whether it is only that last resort.
        """
        name, at, wanted = text.partition("@")
        if not (paths := _files(self._home(name, "--against"))):
            known = [unquote(path.name) for path in self._folder.glob("*") if _files(path)]
            advice = f"{suggest(name, known)} " if known else ""
            raise InputError(
                f"--against: there is no reference {name!r} in {self._folder}. "
                f"{advice}To make it, run the same replay with --save {name}"
            )
        by_commit = {path.name.removesuffix(_SUFFIX).removesuffix("-dirty"): path for path in sorted(paths, key=_saved)}
        if not at:
            nearest = next((by_commit[commit] for commit in ancestors if commit in by_commit), None)
            return read(nearest or max(paths, key=_saved)), nearest is None
        if len(fitting := [commit for commit in by_commit if commit.startswith(wanted)]) != 1:
            listed = ", ".join(commit[:12] for commit in list(by_commit)[:-11:-1])
            raise InputError(f"--against: {name} was not saved at one commit that starts {wanted!r}. It has {listed}")
        return read(by_commit[fitting[0]]), False

    def _home(self, name: str, flag: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(f"{flag}: {name!r} is not a name. Use up to 60 letters, digits and ./+-_, such as main")
        return self._folder / quote(name, safe="")


def _files(home: Path) -> list[Path]:
    return [path for path in home.glob(f"[!.]*{_SUFFIX}") if path.is_file()]


def _saved(path: Path) -> tuple[int, int]:
    """From the gzip header, since a CI cache does not keep the times of files."""
    with reading(path, "a reference", _MEND), path.open("rb") as file:
        return int.from_bytes(file.read(8)[4:], "little"), path.stat().st_mtime_ns


def _load(path: Path) -> object:
    try:
        data = path.read_bytes()
        return json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(error) from None


def read(path: Path) -> KernelReference:
    with reading(path, "a reference", _MEND):
        return KernelReference.model_validate(check_format(path, _load(path)))


def _earlier(path: Path) -> list[SavedCase]:
    """A damaged file has nothing to keep. One from a newer jitlap is refused."""
    try:
        return KernelReference.model_validate(check_format(path, _load(path))).cases
    except ValueError:
        return []
