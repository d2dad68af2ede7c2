"""Reads text of any size in blocks of whole lines, without what a terminal, a shell or a CI service added."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from jitlap.text.decode import encodings
from jitlap.text.errors import InputError

BLOCK = 1 << 20
LONGEST_LINE = 256 << 20  # JSON may be all on one

_OR_WINDOWS = "jitlap.cp1252"
ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\([A-Z]|\][^\a\x1b\n]*(?:\a|\x1b\\))")
# GitHub's, after the job and the step that `gh run view --log` adds.
_TIMESTAMP = re.compile(r"\n(?:[^\t\n]{0,300}+\t[^\t\n]{0,300}+\t)?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z(?: |(?=\n))")
_SAMPLE = 4096


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_OR_WINDOWS, _as_windows)


def is_text(start: bytes) -> bool:
    """A log may have a stray NUL, but a binary file has many."""
    sample = start[:_SAMPLE].decode(encodings(start)[0], "replace")
    return len(re.findall("[\0-\6]", sample)) <= 2 + len(sample) // 200


def blocks(start: bytes, rest: IO[bytes], name: str) -> Iterator[str]:
    """Each ends in a newline. Bytes that are not UTF-8 are Windows-1252, and a progress bar's updates are lines."""
    encoding = encodings(start)[0]
    decoder = codecs.getincrementaldecoder(encoding)(_OR_WINDOWS if encoding == "utf-8" else "replace")
    data, held, size = start, list[str](), 0
    while data:
        text = decoder.decode(data)
        body = text.rstrip("\r")  # its \n may be in the next block
        if cut := max(body.rfind("\n"), body.rfind("\r")) + 1:
            yield _clean("".join([*held, text[:cut]]))
            held, size = [], 0
        held.append(text[cut:])
        if (size := size + len(held[-1])) > LONGEST_LINE:
            raise InputError(f"{name}: has a line over the limit of {LONGEST_LINE >> 20} MiB. Split the file")
        data = rest.read(BLOCK)
    if last := "".join([*held, decoder.decode(b"", final=True)]).removesuffix("\x1a"):
        yield _clean(last + "\n")


def _clean(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "").replace("\0", "")
    if "\x1b" in text:
        text = ESCAPES.sub("", text)
    return _TIMESTAMP.sub("\n", "\n" + text)[1:] if "Z " in text or "Z\n" in text else text
