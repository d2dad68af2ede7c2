"""Reads text of any size in blocks of whole lines, without what a terminal, a shell or a CI service added."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import IO

from jitlap.errors import InputError
from jitlap.text.decode import encoding_of

BLOCK = _SAMPLE = 1 << 20
LONGEST_LINE = 256 << 20  # JSON may be all on one

ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\([A-Z]|\][^\a\x1b\n]*(?:\a|\x1b\\))")
# GitHub's, after the job and the step that `gh run view --log` adds.
_TIMESTAMP = re.compile(r"\n(?:[^\t\n]{0,300}+\t[^\t\n]{0,300}+\t)?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z(?: |(?=\n))")


class NotText(Exception):
    pass


def blocks(stream: IO[bytes], name: str, encoding: str | None, tell: Callable[[str], None]) -> Iterator[str]:
    """Each ends in a newline, and a progress bar's updates are lines. `tell` hears of a guessed encoding."""
    held, size = list[str](), 0
    for text in _decoded(stream, encoding, tell):
        body = text.rstrip("\r")  # its \n may be in the next block
        if cut := max(body.rfind("\n"), body.rfind("\r")) + 1:
            yield _clean("".join([*held, text[:cut]]))
            held, size = [], 0
        held.append(text[cut:])
        if (size := size + len(held[-1])) > LONGEST_LINE:
            raise InputError(f"{name}: has a line over the limit of {LONGEST_LINE >> 20} MiB. Split the file")
    if last := "".join(held).removesuffix("\x1a"):
        yield _clean(last + "\n")


def _decoded(stream: IO[bytes], encoding: str | None, tell: Callable[[str], None]) -> Iterator[str]:
    """A long log may start with blocks of ASCII, which leave the encoding open."""
    decoder = encoding and codecs.getincrementaldecoder(encoding)("replace")
    while data := stream.read(BLOCK if decoder else _SAMPLE):
        if not decoder and (guess := encoding_of(data)) != "ascii":
            if guess is None:
                raise NotText
            decoder = codecs.getincrementaldecoder(guess)("replace")
            if not guess.startswith("utf"):
                tell(guess)
        yield decoder.decode(data) if decoder else data.decode("ascii")


def _clean(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "").replace("\0", "")
    if "\x1b" in text:
        text = ESCAPES.sub("", text)
    return _TIMESTAMP.sub("\n", "\n" + text)[1:] if "Z " in text or "Z\n" in text else text
