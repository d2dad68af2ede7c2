"""Reads a text file however an editor or a shell saved it."""

import codecs
from pathlib import Path

from jitlap.text.errors import InputError

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path, limit: int) -> str:
    """The file's text, with line ends as `\\n`. A file over `limit` bytes is refused."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path") from None
    if len(data) > limit:
        raise InputError(f"{path}: is larger than the limit of {limit:,} bytes. Check the path, or split the file")
    for encoding in encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: is not a text file. Check the path, or save it as UTF-8")


def encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    if b"\0" in data[:2]:  # UTF-16 with no mark, starting with an ASCII character
        return ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    return ["utf-8", "cp1252"]
