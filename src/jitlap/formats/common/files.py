"""The files in folders and archives, as streams. Nothing is unpacked, so an archive's paths are only names."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import zstandard

from jitlap.errors import InputError

MOST_FILES = 100_000
MOST_BYTES = 4 << 30
MOST_GROWTH, FREE_GROWTH = 200, 256 << 20
DEEPEST = 4

_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda stream: io.BufferedReader(_Zstandard(stream)),
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile)
_TAR_BLOCK = 512
_ZSTANDARD_STEP = 512  # which can hold 16 MiB


class Unreadable(InputError):
    """The walk cannot go on."""


@dataclass(frozen=True)
class InputFile:
    """The stream is good until the next entry is asked for. Without one, `remark` says what stands there."""

    name: str
    stream: IO[bytes] | None = None
    remark: str = ""


class Walk:
    """Through one argument of a command."""

    def __init__(self) -> None:
        self._files = 0
        self._room = MOST_BYTES

    def path(self, path: Path) -> Iterator[InputFile]:
        name = os.fsencode(path).decode(errors="replace")
        with reading(name):
            if not path.is_dir():
                with path.open("rb") as file:
                    yield from self.stream(name, file)
                return
            inside = sorted(path.iterdir())
        for child in inside:
            if child.is_file() or (child.is_dir() and not child.is_symlink() and child.name != ".git"):
                yield from self.path(child)
            else:
                yield InputFile(os.fsencode(child).decode(errors="replace"), remark="is not a plain file or folder")

    def stream(self, name: str, stream: IO[bytes]) -> Iterator[InputFile]:
        with contextlib.ExitStack() as stack:
            start, stream = (None, stream) if stream.seekable() else _peeked(stream)
            if start is not None and _is_packed(start):
                stream = stack.enter_context(self._spooled(stream))
            size = 0
            if stream.seekable():
                at = stream.tell()
                size = stream.seek(0, os.SEEK_END) - at
                stream.seek(at)
            self._room = min(max(MOST_GROWTH * size, FREE_GROWTH), MOST_BYTES)
            if size > MOST_BYTES:
                raise Unreadable(f"{name}: is over the limit of {MOST_BYTES >> 30} GiB. Split it")
            yield from self._open(name, stream, 0)

    def _open(self, name: str, whole: IO[bytes], depth: int) -> Iterator[InputFile]:
        self._count(name)
        with reading(name), contextlib.ExitStack() as stack:
            start, stream = _peeked(whole)
            if not _is_packed(start):
                yield InputFile(name, stream)
            elif depth == DEEPEST:
                raise Unreadable(f"{name}: is packed beyond the limit of {DEEPEST} layers. Unpack the outer ones")
            elif _is_tar(start):
                yield from self._tar(name, stream, depth + 1)
            elif start.startswith(b"PK"):
                file = whole if not depth else stack.enter_context(self._spooled(stream))
                yield from self._zip(name, file, depth + 1)
            else:
                unpack = next(opener for mark, opener in _COMPRESSIONS.items() if start.startswith(mark))
                unpacked = _Pipe(b"", unpack(stream), lambda size: self._spend(name, size))
                yield from self._open(name, io.BufferedReader(unpacked), depth + 1)

    def _tar(self, name: str, stream: IO[bytes], depth: int) -> Iterator[InputFile]:
        watched = _Pipe(b"", stream)
        with tarfile.open(fileobj=watched, mode="r|", bufsize=_TAR_BLOCK, errors="replace") as archive:
            for member in archive:
                inner = f"{name}/{member.name.removeprefix('./')}"
                if member.size > self._room and (depth > 1 or member.issparse()):
                    self._spend(inner, member.size)
                if member.isfile():
                    yield from self._open(inner, archive.extractfile(member), depth)  # type: ignore[arg-type]
                    continue
                self._count(inner)
                if not member.isdir():
                    yield InputFile(inner, remark="is not a plain file")
        # tarfile takes a cut or a damaged header for the archive's end, and a checksum comes only after that.
        if watched.last.strip(b"\0") or len(watched.last) < _TAR_BLOCK:
            raise EOFError("it is cut off")
        while stream.read(1 << 20):
            pass

    def _zip(self, name: str, file: IO[bytes], depth: int) -> Iterator[InputFile]:
        try:
            with zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                self._spend(name, sum(member.file_size for member in members))
                for member in members:
                    with archive.open(member) as stream:
                        yield from self._open(f"{name}/{member.filename}", stream, depth)
        except (RuntimeError, ValueError) as error:  # it has a password, an unknown method, or offsets that are off
            raise zipfile.BadZipFile(error) from None

    def _count(self, name: str) -> None:
        self._files += 1
        if self._files > MOST_FILES:
            raise Unreadable(f"{name}: is past the limit of {MOST_FILES:,} files. Import fewer at a time")

    def _spend(self, name: str, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise Unreadable(
                f"{name}: unpacks beyond the limit, which is {MOST_GROWTH} times an archive's size, at least "
                f"{FREE_GROWTH >> 20} MiB and at most {MOST_BYTES >> 30} GiB. If that is right, unpack it yourself"
            )

    @contextlib.contextmanager
    def _spooled(self, stream: IO[bytes]) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            shutil.copyfileobj(stream, file)
            file.seek(0)
            yield file


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise Unreadable(f"{name}: cannot be read: {error.strerror}. Check the path") from None
        raise Unreadable(f"{name}: cannot be unpacked: {error}. Download it again, or unpack it yourself") from None


class _Pipe(io.RawIOBase):
    """Gives `start`, and then the rest of a stream."""

    def __init__(self, start: bytes, rest: IO[bytes], on_read: Callable[[int], None] = lambda _: None) -> None:
        self._start, self._rest, self._on_read = io.BytesIO(start), rest, on_read
        self.last = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.last = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(self.last)] = self.last
        self._on_read(len(self.last))
        return len(self.last)


class _Zstandard(io.RawIOBase):
    """The library's own reader takes a file that is cut off for a whole one."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed, self._ready = packed, io.BytesIO()
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)):
            if not (data := self._frame.unused_data or self._packed.read(_ZSTANDARD_STEP)):
                if self._frame.eof:
                    return 0
                raise EOFError("it is cut off")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._ready = io.BytesIO(self._frame.decompress(data))
        return size


def _peeked(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    return (start := stream.read(_TAR_BLOCK)), io.BufferedReader(_Pipe(start, stream))


def _is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ")


def _is_packed(start: bytes) -> bool:
    return start.startswith((b"PK\3\4", b"PK\5\6", *_COMPRESSIONS)) or _is_tar(start)
