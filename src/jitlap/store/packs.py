"""Reads and writes a pack: a `.tar.zst` whose first file lists all the others with their digests."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import zstandard
from pydantic import ValidationError

from jitlap.errors import InputError
from jitlap.record.job import check_format
from jitlap.record.pack import Contents, PackedFile
from jitlap.store.artifacts.artifact_store import blob_of
from jitlap.store.files import whole_bytes

SUFFIX = ".tar.zst"

_LISTING = "pack.json"
END = b"\x50\x2a\x4d\x18\x06\x00\x00\x00jitlap"
"""A frame that zstd skips. Its reader would not miss a checksum that was cut off."""

_MAGIC = b"\x28\xb5\x2f\xfd"
_LARGEST_LISTING = 200 << 20
_BLOCK = 1 << 20


def is_pack(path: str | os.PathLike[str]) -> bool:
    if os.fspath(path).lower().endswith(SUFFIX) or not os.path.isfile(path):
        return os.fspath(path).lower().endswith(SUFFIX)
    try:
        with open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False


def listed(file: Path) -> PackedFile:
    return PackedFile(**blob_of(file).model_dump(), is_executable=bool(file.stat().st_mode & 0o100))


def write(path: Path, contents: Contents, files: Mapping[str, Path]) -> None:
    contents.files = {name: listed(file) for name, file in files.items()}
    listing = contents.model_dump_json().encode()
    with whole_bytes(path) as packed:
        with (
            zstandard.ZstdCompressor(write_checksum=True).stream_writer(packed, closefd=False) as stream,
            tarfile.open(fileobj=stream, mode="w|", copybufsize=_BLOCK) as archive,  # type: ignore[call-overload]
        ):
            archive.addfile(_member(_LISTING, len(listing), False), io.BytesIO(listing))
            for name, entry in contents.files.items():
                with files[name].open("rb") as file:
                    archive.addfile(_member(name, entry.size, entry.is_executable), file)
        packed.write(END)


def unpack(path: Path, home: Path, called: str) -> Contents:
    """Writes only the plain files that it lists, and checks each. The caller removes `home` if this raises."""
    try:
        source = path.open("rb")
    except OSError as error:
        raise InputError(f"{called}: cannot be read: {error.strerror}. Check the path") from None
    try:
        with source, zstandard.open(source, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            members = iter(archive)
            if (first := next(members, None)) is None or first.name != _LISTING or first.size > _LARGEST_LISTING:
                raise InputError(
                    f"{called}: is not a pack, since it does not start with {_LISTING}. `jitlap pack` makes one"
                )
            contents = Contents.model_validate(check_format(called, json.load(_content(archive, first))))
            if os.pread(source.fileno(), len(END), max(path.stat().st_size - len(END), 0)) != END:
                raise ValueError("it has been cut short")
            missing = dict(contents.files)
            for member in members:
                if (entry := missing.pop(member.name, None)) is None or entry.size != member.size:
                    raise ValueError(f"{member.name} is not as it is listed")
                _extract(_content(archive, member), home / member.name, entry, member.name)
            if missing:
                raise ValueError(f"it lacks {next(iter(missing))}")
            while stream.read(_BLOCK):  # up to the checksum, which also covers the listing
                pass
    except (ValueError, RecursionError, EOFError, tarfile.TarError, zstandard.ZstdError) as error:
        cause = f"{_LISTING} is not as jitlap writes it" if isinstance(error, ValidationError) else error
        raise InputError(f"{called}: is damaged: {cause}. Copy it again, or pack it again") from None
    return contents


def _member(name: str, size: int, is_executable: bool) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode = size, 0o755 if is_executable else 0o644
    return member


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if not member.isreg() or (file := archive.extractfile(member)) is None:
        raise ValueError(f"{member.name} is no plain file")
    return file


def _extract(source: IO[bytes], target: Path, entry: PackedFile, name: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with target.open("wb") as file:
        while block := source.read(_BLOCK):
            digest.update(block)
            file.write(block)
    if digest.hexdigest() != entry.digest:
        raise ValueError(f"{name} has other content than was packed")
    target.chmod(0o755 if entry.is_executable else 0o644)
