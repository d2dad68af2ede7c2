"""Gives a case the environment and the checkout that its `pip` and `git` settings ask for."""

import contextlib
import functools
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jitlap.builds import checkouts, import_roots, project_files, venvs, workload_files
from jitlap.bundle.cache import Cache, key_of
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.children.once import Once
from jitlap.errors import InputError
from jitlap.record.case import WORKING_TREE, Carried
from jitlap.record.result import Build
from jitlap.record.secrets import conceal
from jitlap.suite import registry, workloads
from jitlap.vcs import git, source
from jitlap.vcs.tree import Tree
from jitlap.worker.bundle import TORCH
from jitlap.worker.protocol import Lengthy
from jitlap.worker.sources import installed_release


class Builds:
    """One per run, so that a branch or a nightly that moves meanwhile is the same in every case."""

    def __init__(self, cache: Cache, holds: contextlib.ExitStack) -> None:
        self._cache, self._holds = cache, holds
        self._once = Once()

    def equip(self, launcher: Launcher) -> Launcher:
        settings = launcher.case.settings
        if "pip" in settings:
            try:
                launcher = replace(launcher, venv=self._venv(self._with_its_own_files(launcher)))
            except Fault as fault:  # no finding about the compiler, which could not even be had
                message = f"pip={launcher.case.public_settings['pip']} cannot be installed: {fault.message}"
                raise Fault("unavailable", message, fault.phase, is_logged=True) from None
        launcher = replace(launcher, fixed_venv=self._fixed_build(launcher))
        if "git" in settings:
            launcher = replace(launcher, tree=self._tree(launcher), in_tree=True)
            launcher = launcher if "command" in settings else workload_files.settle(launcher)
        elif "command" in settings:
            roots = import_roots.overshadowed(launcher, functools.partial(self._searched, launcher))
            launcher = replace(launcher, own_roots=roots)
        return launcher

    def _fixed_build(self, launcher: Launcher) -> Path | None:
        """A release of the framework that a model is written in, for its reference, if jitlap has none beside it."""
        case = launcher.case
        try:
            name = TORCH if "command" in case.settings else workloads.framework(workloads.recipe(case))
        except ValueError:  # the trial says what has become of its file
            return None
        if name == TORCH or installed_release(name):
            return None
        release = registry.declared(name).fixed_build
        settings = {"backend": name, "workload": "", "pip": release, "timeout": case.settings["timeout"]}
        with contextlib.suppress(Fault):  # the result will say that its reference is not independent
            return self._venv(replace(launcher, case=replace(case, settings=settings), venv=None))
        return None

    def _searched(self, launcher: Launcher) -> list[Path]:
        pythons = import_roots.interpreters(launcher)
        return self._once(f"paths {pythons}", launcher, lambda: import_roots.searched_by(pythons))

    def _with_its_own_files(self, launcher: Launcher) -> Launcher:
        """The files of the repository that `pip` names are those of the case's commit, before any build."""
        settings, given = launcher.case.settings, venvs.arguments(launcher)
        if settings.get("git", WORKING_TREE) == WORKING_TREE or not any(map(os.path.isabs, given)):
            return launcher
        plain = {key: value for key, value in settings.items() if key not in ("build", "import_root")}
        tree = self._tree(replace(launcher, case=replace(launcher.case, settings=plain)))
        own = [str(tree.counterpart(Path(word))) if os.path.isabs(word) else word for word in given]
        moved = settings | {"pip": shlex.join(own)}
        return replace(
            launcher, case=replace(launcher.case, settings=moved, folder=tree.folder_for(launcher.case.folder))
        )

    def _venv(self, launcher: Launcher) -> Path:
        asked = key_of(venvs.arguments(launcher), os.path.realpath(launcher.python))
        resolved = self._once(asked, launcher, lambda: venvs.resolve(launcher))
        key = f"pip-{key_of(asked, resolved, venvs.local_versions(resolved), venvs.needs(launcher.case.settings))}"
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
        elif settings.get("build") and not launcher.is_built:
            root = self._built_copy(launcher, repository)
        tree = Tree(repository, root, commit, import_roots.of(settings, root))
        if absent := [folder for folder in tree.import_roots if not folder.is_dir()]:
            raise Fault(
                "failed",
                f"there is no folder {absent[0]}. Correct import_root, or build it",
                "checkout",
                symptom="import_root",
            )
        if not tree.is_copy:
            return tree
        checkouts.restore(launcher, root)
        linked = self._searched(launcher)
        own = [tree.counterpart(folder) for folder in linked if tree.counterpart(folder) != folder]
        return replace(tree, import_roots=list(dict.fromkeys([*tree.import_roots, *own])))

    def _built_copy(self, launcher: Launcher, repository: Path) -> Path:
        """The working tree is only read, and what was last built there may be stale."""

        def look() -> tuple[list[Path], str]:
            sent = project_files.gather([launcher.case, replace(launcher.case, folder=repository)]).files.values()
            files = [file for file in sent if file.is_relative_to(repository)]
            return files, key_of([(file, (status := file.stat()).st_size, status.st_ctime_ns) for file in files])

        try:
            files, state = self._once(f"files {launcher.case.name}", launcher, look)
        except InputError as error:
            raise Fault("unavailable", f"{error}. Or use git=HEAD", "checkout") from None
        key = f"git-{key_of(state, launcher.case.settings['build'], launcher.python)}"
        return self._made(key, launcher, functools.partial(checkouts.copy, launcher, repository, files))

    def _made(self, key: str, launcher: Launcher, make: Callable[[Path], None]) -> Path:
        def on_wait() -> None:
            launcher.on_step(Lengthy("waiting for another jitlap to make the same build"))

        return self._once(key, launcher, lambda: self._cache.made(key, self._holds, make, on_wait))


def _look_up(ref: str) -> Carried:
    return Carried(top := git.top(), None if ref == WORKING_TREE else source.commit(ref), str(top))


def describe(launcher: Launcher) -> Build | None:
    if launcher.venv is None and launcher.tree is None:
        return None
    return Build(
        commit=launcher.tree.commit if launcher.tree else None,
        packages=[conceal("", pin) for pin in venvs.packages(launcher.venv)] if launcher.venv else [],
    )
