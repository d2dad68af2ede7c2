"""Reads the value of a `pip` setting: requirements and pip's options."""

import os
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from jitlap.suite.settings import words

_TAKE_PATHS = ("-r", "--requirement", "-c", "--constraint", "-f", "--find-links", "-e", "--editable")


def split(text: str) -> list[str]:
    """One requirement may have spaces in it, as in `numpy >= 2`."""
    return [text.strip()] if _requirement(text) else words(text)


def anchored(text: str, folder: Path) -> list[str]:
    """The arguments, with the paths among them made absolute. A bare name is a package, even beside such a folder."""
    words: list[str] = []
    for word in split(text):
        is_path = "/" in word or word.startswith(".") or word.endswith((".whl", ".tar.gz", ".zip"))
        if (is_path or (words and words[-1] in _TAKE_PATHS)) and os.path.exists(folder / os.path.expanduser(word)):
            word = os.path.abspath(folder / os.path.expanduser(word))
        words.append(word)
    return words


def are_pinned(arguments: list[str]) -> bool:
    """Whether they name exact releases and nothing else, so that asking an index again would change nothing."""
    return all(
        (requirement := _requirement(word))
        and any(clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier)
        for word in arguments
    )


def _requirement(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None
