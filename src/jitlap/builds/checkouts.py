"""Puts a commit, or a copy of the working tree, in the cache and builds it. The user's repository is only read."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from jitlap.children import environment
from jitlap.children.launch import Launcher
from jitlap.vcs import git
from jitlap.worker.protocol import Lengthy

# The user's hooks are for the user's own checkouts.
_GIT = ("git", "-c", "core.hooksPath=/dev/null", "-c", "advice.detachedHead=false")


def make(launcher: Launcher, repository: Path, commit: str, folder: Path) -> None:
    _check_out(launcher, repository, commit, folder)
    if launcher.case.settings.get("build"):
        _build_for_good(launcher, folder, Lengthy(f"building {commit[:10]}"))


def copy(launcher: Launcher, repository: Path, files: Iterable[Path], folder: Path) -> None:
    """Builds these files of the working tree. They lie over a checkout, since a build may ask git for the version."""
    if head := git.ask("rev-parse", "--verify", "--quiet", "HEAD", folder=repository):
        _check_out(launcher, repository, head, folder)
        for name in git.ask("ls-files", "-z", "--recurse-submodules", folder=folder).split("\0"):
            if not os.path.lexists(repository / name) and not (folder / name).is_dir():
                (folder / name).unlink(missing_ok=True)
    for file in files:
        (target := folder / file.relative_to(repository)).parent.mkdir(parents=True, exist_ok=True)
        if not target.is_symlink():
            shutil.copy2(file, target)
    folder.mkdir(exist_ok=True)
    _build_for_good(launcher, folder, Lengthy("building a copy of the working tree"))


def _build_for_good(launcher: Launcher, folder: Path, doing: str) -> None:
    """What the build does to tracked files is part of what `restore` keeps."""
    build(launcher, folder, doing)
    for inner in _repositories(folder):
        launcher.run([*_GIT, "add", "--update"], inner, "checkout", doing)


def build(launcher: Launcher, folder: Path, doing: str) -> None:
    variables = environment.with_python(environment.for_tools(), launcher.python)
    command = ["bash", "-e", "-o", "pipefail", "-c", str(launcher.case.settings["build"])]
    launcher.run(command, folder, "checkout", doing, variables)


def restore(launcher: Launcher, folder: Path) -> None:
    """Undoes what earlier commands did to tracked files."""
    for inner in _repositories(folder):
        if git.ask("diff", "--name-only", "--ignore-submodules", folder=inner):
            launcher.run([*_GIT, "checkout", "--quiet", "--", "."], inner, "checkout", "restoring the checkout")


def _repositories(folder: Path) -> Iterator[Path]:
    if (folder / ".git").exists():
        yield folder
    for path, _ in _submodules(folder):
        yield from _repositories(folder / path)


def _submodules(folder: Path) -> Iterator[tuple[str, str]]:
    """The path and the commit of each."""
    if (folder / ".gitmodules").exists():
        for entry in git.ask("ls-tree", "-r", "-z", "HEAD", folder=folder).split("\0"):
            if entry.startswith("160000 "):
                details, path = entry.split("\t", 1)
                yield path, details.split()[2]


def _check_out(launcher: Launcher, source: Path, commit: str, folder: Path) -> None:
    def run(*arguments: str | Path, within: Path = folder) -> None:
        launcher.run([*_GIT, *arguments], within, "checkout", f"checking out {commit[:10]}")

    # A local clone links the objects, so it is quick and outlives the source. A worktree would write to the source.
    run("clone", "--quiet", "--no-checkout", "--", source, folder, within=folder.parent)
    if not _has(folder, commit):  # a shallow source hands over only what its branches reach
        run("fetch", "--quiet", "--update-shallow", "origin", commit)
    if upstream := git.ask("remote", "get-url", "origin", folder=source):  # relative submodule URLs start there
        run("remote", "set-url", "--", "origin", upstream)
    run("checkout", "--quiet", "--detach", commit)
    for path, pinned in _submodules(folder):
        if (source / path / ".git").exists() and _has(source / path, pinned):
            _check_out(launcher, source / path, pinned, folder / path)
        else:
            run("submodule", "update", "--quiet", "--init", "--recursive", "--", path)


def _has(repository: Path, commit: str) -> bool:
    return git.ask("cat-file", "-t", commit, folder=repository) == "commit"
