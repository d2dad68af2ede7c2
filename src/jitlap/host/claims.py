"""Gives cores and GPUs to one timed case at a time, among all the jitlap processes and users of a machine.

A claim is a numbered file that its process keeps locked, so it ends with that process however that ends. It waits for
the earlier claims that it conflicts with. Turns are therefore fair, and no two claims can wait for each other.
"""

import contextlib
import fcntl
import getpass
import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from jitlap.errors import InputError
from jitlap.record.base import Record
from jitlap.worker.protocol import Lengthy

VARIABLE = "JITLAP_LOCKS"
INSIDE = "JITLAP_INSIDE"
"""Tells a jitlap that a case starts which process holds the machine for it."""

ANY_GPU = "*"

_USUAL = "/tmp/jitlap-locks"  # not the temporary folder, which differs by user
_POLL_S = 0.05
_STARTED = b"null\n"
_MOST_BESIDE = 50


class Need(Record):
    """Work that is not `timed` can share with more of its kind."""

    case: str
    cores: set[str]
    gpus: set[str]
    timed: bool
    user: str = ""
    pid: int = 0
    inside: int = 0

    def conflicts(self, other: "Need") -> bool:
        """What a case starts has that case's turn, and so contends only with what else the case starts."""
        if self.inside != other.inside or not (self.timed or other.timed):
            return False
        is_vague = self.gpus and other.gpus and ANY_GPU in self.gpus | other.gpus
        return bool(self.cores & other.cores or self.gpus & other.gpus or is_vague)


@dataclass
class Claim:
    path: Path
    before: list[str] = field(default_factory=list)

    def beside(self) -> list[str]:
        """The cases that have run elsewhere on the machine since this one began."""
        later = [json.loads(line) for line in _lines(self.path)[1:] if line != _STARTED]
        return list(dict.fromkeys([*self.before, *later]))[:_MOST_BESIDE]


@contextlib.contextmanager
def hold(need: Need, on_wait: Callable[[str], None], is_stopped: Callable[[], bool]) -> Iterator[Claim]:
    with contextlib.ExitStack() as stack:
        with _turn() as folder:
            earlier = _live(folder)
            need = need.model_copy(update={"user": _user(), "pid": os.getpid(), "inside": _holder(earlier)})
            number = max((int(path.name[:12]) for path in earlier), default=0) + 1
            claim = Claim(folder / f"{number:012}-{secrets.token_hex(8)}")
            file = stack.enter_context(claim.path.open("xb", buffering=0))
            stack.callback(claim.path.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            os.fchmod(file.fileno(), 0o666)
            file.write(need.model_dump_json().encode() + b"\n")
        for path, other in earlier.items():
            if need.conflicts(other) and _is_live(path):
                owner = "" if other.pid == need.pid else f", of {other.user}'s process {other.pid}"
                on_wait(Lengthy(f"waiting for {other.case}{owner}"))
                while _is_live(path):
                    if is_stopped():
                        raise KeyboardInterrupt
                    time.sleep(_POLL_S)
        with _turn() as folder:
            for path, other in _live(folder).items():
                if other.inside == need.inside and _STARTED in (lines := _lines(path)):
                    claim.before.append(other.case)
                    if len(lines) < 2 * _MOST_BESIDE:
                        _append(path, f"{json.dumps(need.case)}\n".encode())
            _append(claim.path, _STARTED)
        yield claim


def prepare() -> None:
    with _turn():
        pass


@contextlib.contextmanager
def _turn() -> Iterator[Path]:
    """Anyone may remove a file here, since anyone may find another user's dead claim."""
    folder = Path(os.environ.get(VARIABLE) or _USUAL).absolute()
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | (0 if VARIABLE in os.environ else os.O_NOFOLLOW))
    except OSError as error:
        raise _unusable(folder, error.strerror) from None
    try:
        if not os.access(folder, os.W_OK):
            raise _unusable(folder, "it cannot be written")
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(handle)


def _unusable(folder: Path, cause: str | None) -> InputError:
    return InputError(f"devices cannot be locked in {folder}: {cause}. Set {VARIABLE} to a folder that all users share")


def _live(folder: Path) -> dict[Path, Need]:
    """The earliest first."""
    needs = {}
    for path in sorted(folder.iterdir()):
        with contextlib.suppress(OSError, ValueError, IndexError):
            if re.fullmatch(r"[0-9]{12}-[0-9a-f]{16}", path.name):
                if _is_live(path):
                    needs[path] = Need.model_validate_json(_lines(path)[0])
                else:
                    path.unlink()
    return needs


def _open(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _is_live(path: Path) -> bool:
    try:
        with open(_open(path, os.O_RDONLY), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _lines(path: Path) -> list[bytes]:
    with contextlib.suppress(OSError), open(_open(path, os.O_RDONLY), "rb") as file:
        return [line for line in file if line.endswith(b"\n")]
    return []


def _append(path: Path, line: bytes) -> None:
    with contextlib.suppress(OSError), open(_open(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
        file.write(line)


def _holder(live: dict[Path, Need]) -> int:
    """The nearest ancestor with a claim. A container hides ancestors, and `env -i` the variable."""
    if not (pids := {need.pid for need in live.values()} - {os.getpid()}):
        return 0
    holder, ancestors = os.environ.get(INSIDE, ""), []
    with contextlib.suppress(psutil.Error):
        ancestors = [parent.pid for parent in psutil.Process().parents()]
    return next((pid for pid in (*ancestors, int(holder) if holder.isdecimal() else 0) if pid in pids), 0)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
