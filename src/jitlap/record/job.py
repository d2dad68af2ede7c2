"""What the record of every job has, and the way from its JSON to its class.

Times are in seconds and sizes in bytes.

- `format`, `jitlap`: 1, and the version that wrote it.
- `kind`: the command that wrote it.
- `id`, `suite`: the folder's name, and the suite's.
- `started`, `finished`: ISO 8601. `finished` is null in an unfinished run and in an import, and so is `started` in an
  import that has no time.
- `machine`: `host`, `cpu`, `architecture`, `cores`, `logical_cores`, `usable_cores`, `governor`, `memory`, `os`,
  `load_average` and `gpus`.
- `machine.gpus[]`: `vendor`, `name`, `architecture`, `compute_units`, `memory`, `driver`.
- `source`: `commit`, `branch` and `dirty` of the working directory. Untracked files do not count as dirty. Only in a
  pull request, also the `pull_request`, its `merge_base`, and the `merge` that was checked out.
- `reproduce`: the command that does it again, with each side's ref as the commit that it was.
- `part`, `parts`: in a part, its `number` and the cases in all the `shares`. In a merged run, the ids of its parts.
- `notes`: remarks on the whole run.
- `imported`: null, or the `format` and the `file` that it was read from, and in an export's rows the run that it is a
  `copy_of`.
- `arguments`: those that choose its cases again; null in an import.
- `history_error`, `artifacts_error`: why it is not in the history, or in the artifact store; otherwise null.
- `results`, `pending`: the finished cases, and the names of the rest.
"""

import re
import shlex
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self

from jitlap.errors import InputError
from jitlap.record.base import Record
from jitlap.record.machine import Machine, Source
from jitlap.record.result import FAILURES, RAN, Result
from jitlap.record.rows import Row

FORMAT = 1

_MOST_NAMES = 10


class Origin(Record):
    """Where an imported run came from. `copy_of` is the run of which that file is an export."""

    format: str
    file: str
    copy_of: str | None = None


class Part(Record):
    """`shares` has the names of every part's cases, so that any one part can tell what the others lack."""

    number: int
    shares: list[list[str]]

    def __contains__(self, case: str) -> bool:
        return case in self.shares[self.number - 1]

    @property
    def is_empty(self) -> bool:
        return not self.shares[self.number - 1]

    @property
    def note(self) -> str:
        empty = ", which has no case" if self.is_empty else ""
        return f"this is part {self.number}/{len(self.shares)}{empty}. `jitlap merge` joins the parts"


class JobRecord(Record):
    """Its methods are what the pipeline and the stores ask of any job."""

    Outcome: ClassVar[type[Record]]
    """Of the task for one case, with the case's name as `case`."""
    is_gate: ClassVar[bool] = True
    """Whether a pull request gets a comment and a status for it."""

    if TYPE_CHECKING:
        kind: str = ""  # the name of its folder in jobs/

    format: int = FORMAT
    id: str
    started: datetime | None
    finished: datetime | None = None
    jitlap: str
    suite: str | None = None
    machine: Machine
    source: Source
    reproduce: str | None = None
    part: Part | None = None
    parts: list[str] = []
    notes: list[str] = []
    pending: list[str] = []
    history_error: str | None = None
    artifacts_error: str | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}: {_notebook().headline(self)}>"

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return str(_notebook().html(self))

    def table(self, full: bool = False) -> str:
        """What the command prints."""
        return str(_notebook().table(self, full))

    def rows(self) -> list[Row]:
        """Flat dicts for `pandas.DataFrame`."""
        return [outcome.scalars() for outcome in self.outcomes()]

    def __contains__(self, words: str) -> bool:
        return bool(self._cases_with(words.split()))

    def __getitem__(self, words: str) -> Any:
        """The one case that has this name, or else each of these words in its name."""
        by_name, wanted = {outcome.case: outcome for outcome in self.outcomes()}, str(words).split()
        if words in by_name:
            return by_name[words]
        partly = self._cases_with(wanted)
        wholly = [name for name in partly if set(wanted) <= {*name.split(), *re.split(r"[\s,:\[\]]", name)}]
        if len(names := wholly or partly) != 1:
            listed = "; ".join((names or list(by_name))[:_MOST_NAMES])
            raise KeyError(f"{len(names) or 'no'} cases have {words!r} in their name. Choose among: {listed}")
        return by_name[names[0]]

    def _cases_with(self, words: list[str]) -> list[str]:
        names = dict.fromkeys(outcome.case for outcome in self.outcomes())
        return [name for name in names if all(word in name for word in words)]

    def as_delivered(self) -> Self:
        """Without the errors that kept it from the history or the artifact store."""
        return self.model_copy(update={"history_error": None, "artifacts_error": None})

    @property
    def is_idle(self) -> bool:
        """Whether it is a part with no case, as when a suite has fewer models than parts."""
        return self.part is not None and self.part.is_empty

    @property
    def resume(self) -> str:
        return f"jitlap {self.kind} --resume {self.id}"

    def outcomes(self) -> list[Any]:
        return []

    def add(self, outcome: Any) -> None:
        """The pipeline takes the case out of `pending`."""
        self.outcomes().append(outcome)

    def sort(self, names: Sequence[str]) -> None:
        """Puts the cases in this order, since they end in any."""
        order = {name: index for index, name in enumerate(names)}
        self.outcomes().sort(key=lambda outcome: order[outcome.case])

    def join(self, other: Self) -> None:
        """Adds the cases of another part."""
        self.outcomes().extend(other.outcomes())

    def all_results(self) -> list[Result]:
        return []

    def series_results(self) -> list[Result] | None:
        """Those that enter the history's series. None for a job that adds no point to them."""
        return None

    def reducible(self) -> list[Result]:
        """The results that `jitlap reduce` can take up."""
        results = [] if self.origin() else self.all_results()
        return [own for own in results if own.status in FAILURES and own.compiler and "command" not in own.settings]

    def reduce_commands(self) -> list[str]:
        names = dict.fromkeys(own.case for own in self.reducible() if own.status in ("wrong", "failed"))
        return [shlex.join(["jitlap", "reduce", self.id, "-k", f"^{name}$"]) for name in names]

    def origin(self) -> Origin | None:
        return None

    def sides(self) -> object:
        """What parts must have in common, beside their cases and their commit."""
        return None

    def files(self) -> list[str | None]:
        """The paths in its folder that it names."""
        return [path for result in self.all_results() for path in (result.log, *result.artifacts)]

    def kernel_references(self) -> list[str]:
        """The labels of those that it used or saved."""
        return []

    def under_tags(self, tags: Sequence[str], texts: Sequence[str]) -> Self | None:
        """As a pull request with these titles and messages judges it. None for a job that no tag bears on."""
        return None

    def exit_status(self, strict: bool = False) -> int:
        """1 for a finding, 3 if something could not be done, else 0."""
        results = self.all_results()
        if any(result.is_finding(strict) for result in results):
            return 1
        ran = self.is_idle or any(result.status in RAN or result.known_failure is not None for result in results)
        return 3 if self.pending or not ran or any(result.status == "unavailable" for result in results) else 0


def _notebook() -> Any:
    """Showing a record takes its job's view, which is built on this module."""
    return import_module("jitlap.jobs.notebook")


def record_of(place: object, data: object) -> JobRecord:
    """From parsed JSON, as the class `RECORD` of its job's folder. Raises pydantic's ValidationError."""
    check_format(place, data)
    kind = str(data.get("kind", "run")) if isinstance(data, dict) else "run"
    if not (kind.isalpha() and (job := find_spec(f"jitlap.jobs.{kind}")) and job.submodule_search_locations):
        raise InputError(f"{place}: is a record of the job {kind!r}, which this jitlap lacks. Upgrade jitlap")
    record: JobRecord = import_module(f"jitlap.jobs.{kind}.record").RECORD.model_validate(data)
    return record


def check_format(place: object, data: object) -> object:
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"{place}: has format {data['format']}, which is newer than this jitlap. Upgrade jitlap")
    return data
