"""Gives a case the environment and the checkout that its `pip` and `git` settings ask for."""

import contextlib
import functools
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jitlap.bundle.cache import Cache, key_of
from jitlap.record.case import WORKING_TREE, Carried
from jitlap.record.result import Build
from jitlap.runner import checkouts, venvs
from jitlap.runner.child import Fault
from jitlap.runner.launch import Launcher
from jitlap.runner.once import Once
from jitlap.runner.tree import Tree
from jitlap.suite import git, source

_USUAL_ROOTS = ("src", "python", ".")


class Builds:
    """One per run, so that a branch or a nightly that moves meanwhile is the same in every case."""

    def __init__(self, cache: Cache, holds: contextlib.ExitStack) -> None:
        self._cache, self._holds = cache, holds
        self._once = Once()

    def equip(self, launcher: Launcher) -> Launcher:
        settings = launcher.case.settings
        if "pip" in settings:
            try:
                launcher = replace(launcher, venv=self._venv(launcher))
            except Fault as fault:  # no finding about the compiler, which could not even be had
                message = f"pip={launcher.case.public_settings['pip']} cannot be installed: {fault.message}"
                raise Fault("unavailable", f"{message.rstrip('.')}. Log: {launcher.log.path}", fault.phase) from None
        if "git" in settings:
            tree = self._tree(launcher)
            file = launcher.case.folder / os.path.expanduser(str(settings["workload"]).partition(".py:")[0] + ".py")
            in_tree = "command" in settings or (os.path.isfile(file) and tree.counterpart(file) != file)
            launcher = replace(launcher, tree=tree, in_tree=in_tree)
        return launcher

    def _venv(self, launcher: Launcher) -> Path:
        asked = key_of(venvs.arguments(launcher), os.path.realpath(launcher.python))
        resolved = self._once(asked, launcher, lambda: venvs.resolve(launcher))
        key = f"pip-{key_of(asked, resolved, venvs.local_versions(resolved), venvs.needs(launcher))}"
        return self._made(key, launcher, functools.partial(venvs.make, launcher, resolved))

    def _tree(self, launcher: Launcher) -> Tree:
        settings, ref = launcher.case.settings, str(launcher.case.settings["git"])
        try:
            carried = launcher.case.carried or self._once(f"ref {ref}", launcher, lambda: _look_up(ref))
        except ValueError as error:
            raise Fault("unavailable", f"git is {ref!r}, {error}") from None
        root, repository, commit = carried.repository, carried.repository, carried.commit
        if commit:
            build = settings.get("build")
            key = f"git-{key_of(carried.origin, commit, build, build and launcher.python)}"
            root = self._made(key, launcher, functools.partial(checkouts.make, launcher, repository, commit))
            checkouts.restore(launcher, root)
        if "import_root" not in settings:
            roots = [root / name for name in _USUAL_ROOTS if name == "." or not (root / name / "__init__.py").exists()]
            return Tree(repository, root, commit, [folder for folder in roots if folder.is_dir()])
        roots = [root / name for name in str(settings["import_root"]).splitlines()]
        if absent := [folder for folder in roots if not folder.is_dir()]:
            raise Fault("failed", f"there is no folder {absent[0]}. Correct import_root, or build it", "checkout")
        return Tree(repository, root, commit, roots)

    def _made(self, key: str, launcher: Launcher, make: Callable[[Path], None]) -> Path:
        def on_wait() -> None:
            launcher.on_step("waiting for another jitlap to make the same build")

        return self._once(key, launcher, lambda: self._cache.made(key, self._holds, make, on_wait))


def _look_up(ref: str) -> Carried:
    return Carried(top := git.top(), None if ref == WORKING_TREE else source.commit(ref), str(top))


def warnings(launcher: Launcher) -> list[str]:
    """The ways in which a `git` side may not be the code that its name suggests."""
    tree, settings = launcher.tree, launcher.case.settings
    if tree is None or launcher.packed:
        return []
    if tree.commit is None:
        unbuilt = "build is not run in the working tree, so that may be stale. Build it yourself, or use git=HEAD"
        return [unbuilt] if settings.get("build") else []
    named = venvs.arguments(launcher) if "pip" in settings else []
    for key in ("command", "setup"):
        named += re.findall(re.escape(f"{tree.repository}/") + r"[^\s'\";|&)]*", str(settings.get(key, "")))
    return [
        f"{name} is read from the working tree, not from the checkout"
        for name in named
        if os.path.isabs(name) and tree.counterpart(Path(name)) != Path(name)
    ]


def describe(launcher: Launcher) -> Build | None:
    if launcher.venv is None and launcher.tree is None:
        return None
    return Build(
        commit=launcher.tree.commit if launcher.tree else None,
        packages=venvs.packages(launcher.venv) if launcher.venv else [],
    )
