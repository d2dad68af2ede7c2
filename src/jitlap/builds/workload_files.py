"""Decides whether a case with a `git` setting takes its workload from that commit or from the working tree."""

import contextlib
from dataclasses import replace
from pathlib import Path

from jitlap.builds import import_roots
from jitlap.children.launch import Launcher
from jitlap.suite import signatures, workloads
from jitlap.worker.bundle import Recipe


def settle(launcher: Launcher) -> Launcher:
    """The children start in the checkout only if the workload's code is that of the commit."""
    tree, case = launcher.tree, launcher.case
    assert tree is not None
    try:
        recipe = workloads.recipe(case)
    except ValueError:  # the trial says what has become of it
        return launcher
    own = Path(recipe.file) if recipe.file else case.folder / next(iter(recipe.args), "")
    if not (recipe.file or recipe.args) or not own.exists() or (copy := tree.counterpart(own)) == own:
        return replace(launcher, in_tree=False, workload_from_head=_is_asked(launcher))
    if _is_asked(launcher) or not _has(copy, recipe):
        roots = import_roots.of(case.settings, tree.repository)
        return replace(launcher, in_tree=False, workload_from_head=True, head_roots=roots)
    return replace(launcher, in_tree=bool(recipe.file and recipe.function))


def notes(launcher: Launcher) -> list[str]:
    if not (launcher.workload_from_head and launcher.tree and launcher.tree.commit) or _is_asked(launcher):
        return []
    return [f"commit {launcher.tree.commit[:10]} lacks this workload, so it comes from the working tree"]


def _is_asked(launcher: Launcher) -> bool:
    return launcher.case.settings.get("workload_from") == "head"


def _has(file: Path, recipe: Recipe) -> bool:
    """Whether it has the function, and that takes the case's params."""
    if not (file.exists() and recipe.file and recipe.function):
        return file.exists()
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):  # which is that commit's failure
        module = signatures.parse(file)
        signature = signatures.signature(module, recipe.function)
        takes_params = signature.takes_any or recipe.params.keys() <= signature.defaults.keys()
        return signatures.may_define(module, recipe.function) and takes_params
    return True
