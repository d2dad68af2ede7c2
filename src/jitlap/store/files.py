"""Writes files so that none is ever half there, and words what is wrong with one that cannot be read."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from jitlap.errors import InputError

_SQLITE = b"SQLite format 3\0"
_INPUTS = (".yaml", ".yml", ".py", ".sh", ".onnx", ".pt2", ".mlir", ".hlo", ".npz", ".safetensors", ".pb", ".pem")


def write_whole(path: Path, content: str | bytes) -> None:
    """After a crash or a power cut, the file has its old content or all of the new."""
    with _whole(path, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def walk(folder: str | os.PathLike[str], follow_links: bool = False) -> Iterator[Path]:
    """Every file under it. Unlike a glob, it raises where a folder cannot be listed."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) or os.path.lexists(error.filename):
            raise error

    for parent, _, names in os.walk(folder, onerror=fail, followlinks=follow_links):
        yield from (Path(parent, name) for name in names)


def refuse_to_replace_input(path: Path) -> None:
    """For a file that the user names for an answer, where a slip of the shell's completion would cost work."""
    is_database = path.suffix.lower() in (".db", ".sqlite", ".sqlite3")
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                is_database = file.read(len(_SQLITE)) == _SQLITE or is_database
    if is_database or (path.suffix.lower() in _INPUTS and path.is_file()):
        what = "a history" if is_database else "a suite, a model or a script"
        raise InputError(f"{path}: looks like {what}, which an answer must not replace. Give another file")


@contextlib.contextmanager
def named(path: str | os.PathLike[str]) -> Iterator[None]:
    """A write that fails, as on a full disk, does not say to what."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise


def whole_bytes(path: Path) -> contextlib.AbstractContextManager[IO[bytes]]:
    refuse_to_replace_input(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return _whole(path.resolve(), "wb")


def whole_text(path: Path) -> contextlib.AbstractContextManager[IO[str]]:
    """As `write_whole`, for a user's file that is written bit by bit. A pipe or a device is not replaced."""
    if path.exists() and not path.is_file():
        return path.open("w", encoding="utf-8", newline="")
    refuse_to_replace_input(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return _whole(path.resolve(), "w", encoding="utf-8", newline="")


@contextlib.contextmanager
def _whole(path: Path, mode: str, **how: Any) -> Iterator[IO[Any]]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open(mode, **how) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = os.fspath(path) if error.filename in (None, os.fspath(partial)) else error.filename
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def reading(path: Path, what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{path}: is not {what}: {where}: {first['msg']}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not whole JSON: {error}. {advice}") from None
