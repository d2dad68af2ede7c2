"""A worker as the runner sees it: started, given its bundle, compiled and checked."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jitlap.record.case import group
from jitlap.record.result import Compiler
from jitlap.runner import bundles, checks
from jitlap.runner.bundles import Bundles
from jitlap.runner.checks import Check
from jitlap.runner.child import Allowance, Child, Fault
from jitlap.runner.launch import Launcher
from jitlap.suite import registry
from jitlap.worker.bundle import Bundle

_SESSION = "jitlap.worker.session:Session"


@dataclass
class Facts:
    """What a case's workers have shown so far. It outlives a fault, so a failed result still has its versions."""

    compiler: Compiler | None = None
    environment: dict[str, str] = field(default_factory=dict)
    bundle: Bundle | None = None
    check: Check | None = None


@dataclass
class Worker:
    child: Child
    bundle: Bundle
    facts: Facts
    tolerance: float | None
    compile_ns: dict[str, int] = field(default_factory=dict)

    def compile(self) -> None:
        answer = self._checked("compile", "", bundle=str(self.bundle.folder))
        self.compile_ns = answer["compile_ns"]

    def check_again(self) -> None:
        self._checked("check", "right at first, but after the timed calls ")

    def _checked(self, request: str, preface: str, **arguments: Any) -> Any:
        folder = self.child.process.scratch / "jitlap-outputs"
        answer = self.child.ask(request, outputs=str(folder), **arguments)
        if "compiler" in answer:
            self.facts.compiler = Compiler(**answer["compiler"])
        check, earlier = checks.check(self.bundle, folder, answer["outputs"], self.tolerance), self.facts.check
        shutil.rmtree(folder, ignore_errors=True)
        if earlier is None or check.problem or (check.accuracy.error or 0) > (earlier.accuracy.error or 0):
            self.facts.check = check
        if check.problem:
            raise Fault("wrong", preface + check.problem, "check")
        return answer


@contextlib.contextmanager
def start(launcher: Launcher, source: Bundles, allowance: Allowance, facts: Facts) -> Iterator[Worker]:
    """The compiler starts before the bundle is made, so that a missing one costs no export."""
    settings, python, recipe = launcher.case.settings, launcher.python, bundles.recipe_of(launcher)
    if (plugin := registry.backends().get(str(settings["backend"]))) is None:
        raise Fault("unavailable", f"the backend {settings['backend']} is no longer installed. Install its package")
    threads, tolerance = int(settings["threads"]), settings.get("tolerance")
    facts.environment = launcher.environment(python, threads).recorded
    with (
        contextlib.ExitStack() as holds,
        launcher.start(_SESSION, python, threads, [plugin.target, *bundles.plugins(recipe)], allowance) as child,
    ):
        opened = child.ask(
            "open",
            backend=plugin.target,
            scratch=str(child.process.scratch),
            device=settings["device"],
            precision=settings["precision"],
            threads=threads,
            options=group(settings, "opt"),
        )
        facts.compiler = Compiler(**opened["compiler"])
        facts.bundle = source.get(launcher, recipe, opened["graph"], holds)
        yield Worker(child, facts.bundle, facts, None if tolerance is None else float(tolerance))
