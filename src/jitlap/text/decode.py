"""Reads a text file however an editor or a shell saved it."""

from pathlib import Path

from jitlap.errors import InputError

# A terminal's codes, which a detector would take for signs of a binary file.
_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32)]), b" " * 26)


def encoding_of(data: bytes) -> str | None:
    """None for what is not text."""
    import chardet  # only now, since a builder's interpreter may lack it

    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(data.translate(_CONTROLS), encoding_era=era, max_bytes=len(data) or 1, compat_names=False)
    return guess["encoding"]


def read_text(path: Path, limit: int, encoding: str | None = None) -> str:
    """The file's text, with line ends as `\\n`. A file over `limit` bytes is refused."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path") from None
    if len(data) > limit:
        raise InputError(f"{path}: is larger than the limit of {limit:,} bytes. Check the path, or split the file")
    if (encoding := encoding or encoding_of(data)) is None:
        raise InputError(f"{path}: is not a text file. Check the path, or save it as UTF-8")
    text = data.decode(encoding, "replace")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
