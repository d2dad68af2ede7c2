"""The pytest fixture `jitlap_assert`. Every pytest run loads this module, so it imports little."""

import hashlib
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import jitlap

if TYPE_CHECKING:
    from jitlap.pipeline.choice import Names, Workloads
    from jitlap.record.job import JobRecord
    from jitlap.suite.sides import Side


class Assertions:
    """Each takes the other options of `jitlap.run` or `jitlap.ab` too, and returns the record."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def correct(self, workloads: "Workloads", backends: "Names" = (), **options: Any) -> "jitlap.Run":
        """Fails unless every case was checked against its reference and is right."""
        __tracebackhide__ = True
        usual: dict[str, Any] = {"budget": "10ms", "only_time": True, "folder": self._folder}
        run = jitlap.run(workloads=workloads, backends=backends, **usual | options)
        _judge(run, options.get("folder", self._folder), strict=True)
        return run

    def no_slower(self, workloads: "Workloads", backends: "Names" = (), *, base: "Side", **options: Any) -> "jitlap.Ab":
        """Fails if a case is slower than under `base`, or broken. Skips if noise leaves room for a slowdown."""
        __tracebackhide__ = True
        usual: dict[str, Any] = {"folder": self._folder}
        ab = jitlap.ab(workloads=workloads, backends=backends, base=base, **usual | options)
        _judge(ab, options.get("folder", self._folder), strict=False)
        for row in ab.comparisons:
            if row.verdict == "broken":
                pytest.fail(f"{row.case}: {row.reason}", pytrace=False)
        for row in ab.comparisons:
            if row.verdict == "unsure" and row.primary and not _is_no_worse(row, ab):
                pytest.skip(f"jitlap cannot tell whether {row.case} is slower: {row.reason}")
        return ab


@pytest.fixture
def jitlap_assert(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Assertions:
    """Asserts that a model is `correct` on a backend, or `no_slower` than a base."""
    from jitlap.store.run_folder import prepare_project_folder, project_folder

    for name in ("JITLAP_DB", "JITLAP_ARTIFACTS"):  # a test's results belong in no shared history
        monkeypatch.delenv(name, raising=False)
    digest = hashlib.sha256(request.node.nodeid.encode(errors="replace")).hexdigest()[:6]
    prepare_project_folder()
    name = re.sub(r"[^A-Za-z0-9_]+", "-", request.node.name)[:40]
    return Assertions(project_folder() / "pytest" / f"{name}-{digest}")


def _is_no_worse(row: "jitlap.Comparison", ab: "jitlap.Ab") -> bool:
    """An interval may leave open whether the head is faster, and still rule out that it is slower."""
    if not (row.low and row.high):
        return False
    is_rate = ab[row.case].base.metrics[row.metric].better == "higher"
    return (1 / row.low if is_rate else row.high) <= 1 + row.margin


def _judge(record: "JobRecord", folder: Path, strict: bool) -> None:
    from jitlap.jobs.views import outline
    from jitlap.store.run_folder import shown

    __tracebackhide__ = True
    if record.exit_status(strict):
        faulty = [own for own in outline(record, strict).findings if own.level not in ("fine", "advice", "doubt")]
        lines = [f"{own.case}: {own.word}: {own.said}" for own in faulty]
        lines.append(f"The record is in {shown(Path(folder) / 'runs' / record.id)}")
        if commands := record.reduce_commands():
            place = f"JITLAP_FOLDER={shlex.quote(shown(Path(folder)))}"
            lines += ["To find the ops that are to blame:", *(f"{place} {command}" for command in commands)]
        pytest.fail("\n".join(lines), pytrace=False)
