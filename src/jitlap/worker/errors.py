"""What can go wrong inside a child process, and how it is worded for the result."""

from __future__ import annotations

import difflib
import os
import re
import traceback
from collections.abc import Iterable
from typing import Literal, TypedDict

from jitlap.worker.sources import is_local


class Unsupported(Exception):
    """This compiler cannot do what the case asks."""


class Unavailable(Exception):
    """Something that the case needs is not on this machine. Say which command installs it."""


class Failed(Exception):
    """A failure whose message is complete, so that it needs no exception type or source line."""


class TooLarge(Exception):
    """It is known beforehand that memory would run out."""


ErrorStatus = Literal["unsupported", "unavailable", "failed", "out_of_memory"]


class Described(TypedDict):
    status: ErrorStatus
    message: str
    module: str | None  # the one that could not be imported


_STATUSES: dict[type[Exception], ErrorStatus] = {
    Unsupported: "unsupported",
    Unavailable: "unavailable",
    Failed: "failed",
    TooLarge: "out_of_memory",
}
_OUT_OF_MEMORY = re.compile(
    r"out of memory|can(no|')t allocate memory|failed to allocate|unable to allocate|bad_alloc|RESOURCE_EXHAUSTED"
    r"|OUT_OF_(DEVICE_)?MEMORY|STATUS_ALLOC_FAILED",
    re.IGNORECASE,
)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_MESSAGE = 500


def means_out_of_memory(text: str) -> bool:
    return _OUT_OF_MEMORY.search(text) is not None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    names = {choice.lower(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.6):
        return f"Did you mean {names[nearest[0]]!r}?"
    shown = list(names.values())
    if not shown:
        return "There are none to choose from."
    return f"Choose from {', '.join(shown[:15])}{', ...' if len(shown) > 15 else '.'}"


def summarise(text: str) -> str:
    """The first paragraph of a compiler's message, on one line."""
    line = " ".join(re.split(r"\n\s*\n", _ESCAPES.sub("", text).strip())[0].split())
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "..."


def causes(error: BaseException, implicit: bool = False) -> list[BaseException]:
    """The error and those behind it. With `implicit`, also those during whose handling it was raised."""
    chain = [error]
    while (cause := chain[-1].__cause__ or (chain[-1].__context__ if implicit else None)) and cause not in chain:
        chain.append(cause)
    return chain


def describe(error: BaseException) -> Described:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return {"status": status, "message": summarise(str(error)), "module": None}
    if isinstance(error, SystemExit):
        return {"status": "failed", "message": f"sys.exit({error.code!r}) was called{_place(error)}", "module": None}
    # Exporters wrap the error that matters in pages of general advice.
    root = [cause for cause in causes(error) if "RemoteTraceback" not in type(cause).__name__][-1]  # as pools add
    exhausted = any(isinstance(cause, MemoryError) or means_out_of_memory(str(cause)) for cause in causes(error))
    return {
        "status": "out_of_memory" if exhausted else "failed",
        "message": summarise(f"{type(root).__name__}: {root}".rstrip(": ")) + (_place(root) or _place(error)),
        "module": root.name if isinstance(root, ModuleNotFoundError) else None,
    }


def _place(error: BaseException) -> str:
    """The innermost line of the user's own code in the traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_local(frame.filename)]
    return f" (at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""
