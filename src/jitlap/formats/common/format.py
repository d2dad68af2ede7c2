"""The base class of the readers."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from jitlap.errors import InputError
from jitlap.formats.common.draft import DraftCase, DraftMetric, RunDraft
from jitlap.record import metrics
from jitlap.record.case import Case, Settings, Value
from jitlap.record.job import JobRecord
from jitlap.record.metrics import Better
from jitlap.record.result import Status
from jitlap.text import dates, figures
from jitlap.text.tables import Mark, Table

MOST_CASES = 200_000

_SETTINGS = ("backend", "device", "precision", "threads")
_PLAIN_UNITS = ("", "1", "count", "x", "×", "ratio")


@dataclass(frozen=True)
class Hints:
    """What the user says of files that leave it open. The key "" stands for all the rest."""

    name: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    better: Mapping[str, Better] = field(default_factory=dict)
    date_order: dates.Order | None = None
    decimal: Mark | None = None
    encoding: str | None = None


def plain_name(name: str) -> str:
    """One spelling for names that look alike, since macOS and web pages have their own."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).replace("\xa0", " ")


class Format:
    """Reads one file of another tool's results. A subclass has `read_json`, `read_table` or `read_text`."""

    columns: ClassVar[Sequence[str]] = ()
    """Those that its table always has, in lower case."""

    def __init__(self, file: str, hints: Hints) -> None:
        self.file, self.hints = file, hints
        self.place = file  # for errors
        self.runs = [RunDraft()]
        self.records: list[JobRecord] = []  # for a file that has whole ones
        self.covers: list[str] = []  # the files and the folders/ beside it that hold nothing more
        self.flag_notes: set[str] = set()  # those of its runs' notes that are about a flag of `import`
        self._subjects: dict[str, DraftCase] = {}
        self._cases: dict[object, DraftCase] = {}
        self._series: dict[object, DraftMetric] = {}

    @classmethod
    def is_json(cls, data: Any) -> bool:
        """Whether this parsed JSON is its own."""
        return False

    @classmethod
    def is_header(cls, names: list[str]) -> bool:
        return bool(cls.columns) and set(cls.columns) <= set(names)

    def read_json(self, data: Any) -> None:
        """A pydantic ValidationError becomes a message with the place."""

    def read_table(self, table: Table) -> None:
        """Gets the rows under a header for which `is_header` is true."""

    def read_text(self, text: str) -> None:
        """Gets every other file, in blocks of whole lines. The file is its own if it adds a case."""

    def finish(self) -> None:
        """Called after the last block."""

    @property
    def run(self) -> RunDraft:
        """Its `time`, `source`, `machine`, `suite` and `notes` are the reader's to fill in."""
        return self.runs[-1]

    def start_run(self) -> RunDraft:
        """For a file that holds several."""
        if len(self.run):
            self.runs.append(RunDraft())
        return self.run

    def case(self, workload: str, /, **labels: Value | None) -> DraftCase:
        """Any label but `backend`, `device`, `precision` and `threads` is a param. One that is None is left out."""
        key = (workload, *labels.items())
        if key not in self._cases:
            if self.hints.name not in (None, workload):
                labels["variant"] = self.hints.name
            known = {name: value for name, value in labels.items() if value is not None and value != ""}
            settings: Settings = {n if n in _SETTINGS else f"param.{n.removeprefix('param.')}": known[n] for n in known}
            case = Case({"workload": plain_name(workload), **settings}, Path())
            self._cases[key] = self.named(plain_name(case.name), case.public_settings)
        return self._cases[key]

    def named(self, name: str, settings: Settings | None = None) -> DraftCase:
        """A case whose whole name is known."""
        if name not in self._subjects:
            if not name.strip():
                raise InputError(f"{self.place}: a case has no name. Give it one")
            if len(self._subjects) == MOST_CASES:
                raise InputError(f"{self.place}: the file has over the limit of {MOST_CASES:,} cases. Split it")
            self._subjects[name] = DraftCase(name, settings or {"workload": name}, len(self._subjects))
        return self._subjects[name]

    def add(self, case: DraftCase, metric: str, value: float | None, unit: str = "", **how: Any) -> None:
        """Adds one sample. `better` is by default what the unit or the name says, or else lower."""
        if value is not None:
            self.run.add(self.series(case, metric, unit, **how), value)

    def add_all(self, case: DraftCase, metric: str, values: Iterable[float], unit: str = "", **how: Any) -> None:
        self.run.samples(self.series(case, metric, unit, **how)).fromlist(list(values))

    def add_summary(self, case: DraftCase, metric: str, value: float | None, unit: str = "", **how: Any) -> None:
        """Adds a median or a mean. It counts only if the metric gets no samples."""
        self.add(case, metric, value, unit, is_summary=True, **how)

    def mark(self, case: DraftCase, status: Status, reason: str | None = None) -> None:
        """A case is `unchecked` unless it is marked."""
        self.run.mark(case, status, reason)

    def note_flag(self, note: str) -> None:
        """Adds a note that is of use only to someone who can give `import` a flag."""
        self.run.notes.append(note)
        self.flag_notes.add(note)

    def series(self, case: DraftCase, metric: str, unit: str, better: Better | None = None, **how: Any) -> DraftMetric:
        key = (case, metric, unit, better, *how.items())
        if (series := self._series.get(key)) is None:
            scale, stored = self.unit(unit) or (1, unit)
            hinted = next(filter(None, map(self.hints.better.get, (metric, case.name, unit or metric))), None)
            better = hinted or better or metrics.better(metric, stored) or self.hints.better.get("", "lower")
            series = self._series[key] = DraftMetric(case, metric, stored, scale, better, **how)
        return series

    def unit(self, word: str) -> tuple[float, str] | None:
        """Its scale and the unit in which it is stored, if it is known."""
        word = self.hints.units.get(word, word)
        return (1, "") if word.lower() in _PLAIN_UNITS else figures.known_unit(word)

    def settle(self, case: DraftCase, metric: str, unit: str, better: Better | None) -> None:
        """For a format whose units are free text. Refuses what only the user can tell, and notes what it assumed."""
        known, hints = self.unit(unit), self.hints.better
        is_hinted = any(name in hints for name in (metric, case.name, unit, ""))
        if metrics.is_latency(metric) and (known is None or known[1] != "s"):
            flag = f"--unit {unit}=ms" if unit else "--unit ms"
            said = f"is in {unit!r}, which is no unit of time" if unit else "has no unit"
            raise InputError(f"{self.place}: {metric} {said}. Say which it is, as in {flag}")
        if known is None and not (better or is_hinted):
            raise InputError(
                f"{self.place}: {unit!r} is not a unit that jitlap knows. If it stands for one, say which, as in "
                f"--unit '{unit}=ms'. To keep it as it is, give --better '{unit}=lower' or --better '{unit}=higher'"
            )
        if known is None and not is_hinted:
            self.note_flag(f"the unit {unit!r} is kept as it is. If it stands for another, give --unit")
        elif known and not (better or is_hinted or metrics.better(metric, known[1])):
            self.note_flag(f"lower is taken to be better for {metric}. If not, give --better '{metric}=higher'")

    def required(self, row: Mapping[str, str], column: str) -> str:
        if not row.get(column):
            raise InputError(f"{self.place}: the row has no {column}. Fill it in, or remove the row")
        return row[column]

    def extra(self, table: Table, row: dict[str, str], column: str) -> float | None:
        """The number in a column that the format leaves to its users, who may have put text there."""
        try:
            return table.number(row, column)
        except InputError:
            self.run.notes.append(f"the column {column} is not all numbers, so its other cells are not read")
            return None

    def time(self, value: object, order: dates.Order | None = None) -> datetime | None:
        try:
            return None if value in (None, "") else dates.parse(str(value), self.hints.date_order or order)
        except ValueError as error:
            raise InputError(f"{self.place}: the time is {str(value)[:60]!r}, {error}") from None

    def words_of_name(self, known: str, name: str | None = None) -> list[str]:
        """The words of the file's name that match `known`. Others, such as a date, must not start a new series."""
        stem = os.path.basename(self.file if name is None else name).lower()
        return list(dict.fromkeys(re.findall(rf"(?<![a-z0-9])(?:{known})(?![a-z0-9])", stem)))
