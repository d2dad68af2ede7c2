"""Asks git about the repository in the working directory. Only `fetch` and `restore` change one."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from jitlap.worker.errors import suggest

# In a git hook these name the user's own repository and index, whatever the folder.
_POINTERS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
_LONGEST_FETCH_S = 600


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _POINTERS}


def ask(*arguments: str | Path, folder: Path | None = None, lines: Iterable[str] = ()) -> str:
    """What git prints, or nothing if it fails."""
    try:
        command, given = ["git", "--no-optional-locks", *arguments], "".join(f"{line}\n" for line in lines).encode()
        done = subprocess.run(command, cwd=folder, env=environment(), input=given, capture_output=True)
    except OSError:
        return ""
    return os.fsdecode(done.stdout).rstrip("\n") if done.returncode == 0 else ""


def top() -> Path:
    """Its ValueError goes on from "git is VALUE, "."""
    if not (folder := ask("rev-parse", "--show-toplevel")):
        raise ValueError(f"but git finds no repository at {Path.cwd()}. Run from inside one, with git installed")
    return Path(folder).resolve()


def commit(ref: str) -> str:
    """The full id. A branch that exists only on `origin`, as in most CI checkouts, counts too."""
    top()
    for name in (ref, f"origin/{ref}"):
        # In two steps, since a ref such as `:/fix typo` would take the suffix for more of its text.
        named = ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        if named and (full_id := ask("rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")).isalnum():
            return full_id
    if is_shallow():
        raise ValueError("which this shallow clone does not have. Run: git fetch --unshallow --tags")
    refs = ask("for-each-ref", "--format=%(refname:short)").split()
    raise ValueError(f"which is not a commit here. {suggest(ref, [*refs, 'HEAD'])}")


def fetch(refs: Sequence[str], depth: int) -> None:
    """From `origin`, if it answers. A whole clone stays whole."""
    options = [f"--depth={depth}"] if is_shallow() else []
    command = ["git", "fetch", "--quiet", "--no-tags", *options, "--", "origin", *refs]
    variables = environment() | {"GIT_TERMINAL_PROMPT": "0"}
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, env=variables, input=b"", capture_output=True, timeout=_LONGEST_FETCH_S)


def save(commits: Sequence[str], path: Path) -> None:
    """Writes the objects of these commits, without their past."""
    objects = ask("rev-list", "--objects", "--no-walk", "--stdin", lines=commits)
    with path.open("wb") as file:
        command, given = ["git", "pack-objects", "--quiet", "--threads=1", "--stdout"], os.fsencode(f"{objects}\n")
        subprocess.run(command, env=environment(), input=given, stdout=file, check=True)


def restore(folder: Path, path: Path, commits: Sequence[str], origin: str) -> None:
    """Makes the folder a shallow repository of what `save` wrote, with the first commit as its HEAD."""
    folder.mkdir(parents=True, exist_ok=True)
    if not ask("init", folder=folder):
        return
    with path.open("rb") as file:
        subprocess.run(["git", "index-pack", "--stdin"], cwd=folder, env=environment(), stdin=file, capture_output=True)
    (folder / ".git" / "shallow").write_text("".join(f"{commit}\n" for commit in commits))
    updates = (f"update refs/heads/at-{commit} {commit}" for commit in commits)
    ask("update-ref", "--stdin", folder=folder, lines=updates)
    ask("symbolic-ref", "HEAD", f"refs/heads/at-{commits[0]}", folder=folder)
    if origin:
        ask("remote", "add", "--", "origin", origin, folder=folder)
    ask("read-tree", "HEAD", folder=folder)


def tips(branch: str) -> list[str]:
    """Here and on `origin`. Either may be behind the other."""
    refs = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
    return list(filter(None, (ask("show-ref", "--verify", "--hash", ref) for ref in refs)))


def tags() -> dict[str, str]:
    """The commit of each."""
    lines = (line.split(" refs/tags/") for line in ask("show-ref", "--tags", "--dereference").splitlines())
    return {name.removesuffix("^{}"): commit for commit, name in lines}


def parents(commit: str) -> list[str]:
    """From the commit's own text, which names them even where a shallow clone lacks them."""
    head = ask("cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent ([0-9a-f]+)$", head, re.MULTILINE)


def subjects(commits: Iterable[str]) -> dict[str, str]:
    """By full id, of commits that the repository has."""
    listing = ask("rev-list", "--no-walk", "--pretty=oneline", "--stdin", lines=commits)
    return {line.partition(" ")[0]: line.partition(" ")[2] for line in listing.split("\n") if line}


def between(good: str, bad: str) -> dict[str, list[str]]:
    """The commits that `bad` has and `good` lacks, with their parents, each after its own."""
    return _with_parents("--topo-order", bad, f"^{good}", "--")


def ancestors(ref: str) -> list[str]:
    """The commit itself first, and none before its children."""
    return ask("rev-list", "--date-order", ref, "--").split()


def known(recorded: Iterable[str | None]) -> dict[str, str]:
    """The full id of each of these commits that the repository has. A partial clone fetches none for this."""
    ids = [text for text in dict.fromkeys(recorded) if text and re.fullmatch(r"[0-9a-f]{7,64}", text)]
    options = ("--no-walk", "--missing=allow-any", "--ignore-missing", "--stdin")
    present = ask("rev-list", *options, lines=ids).split() if ids else []
    starts = {commit[:length]: commit for length in set(map(len, ids)) for commit in present}
    return {text: starts[text] for text in ids if text in starts}


def graph(commits: Iterable[str]) -> dict[str, list[str]]:
    """These commits and all their ancestors, with their parents, each after its own."""
    return _with_parents("--date-order", "--stdin", lines=commits)


def is_shallow() -> bool:
    return ask("rev-parse", "--is-shallow-repository") == "true"


def _with_parents(*arguments: str, lines: Iterable[str] = ()) -> dict[str, list[str]]:
    listing = ask("rev-list", "--reverse", "--parents", *arguments, lines=lines).splitlines()
    return {first: parents for first, *parents in map(str.split, listing)}
