"""Google Benchmark's JSON, CSV and console output, which iree-benchmark-module prints too."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jitlap.errors import InputError
from jitlap.formats.common import loose
from jitlap.formats.common.format import Format, Hints
from jitlap.formats.common.lines import NUMBER, unread_note
from jitlap.formats.common.loose import Loose, Number
from jitlap.record.result import Status
from jitlap.text.tables import Table
from jitlap.worker.clock import LATENCY

_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_TIME = rf"{NUMBER} ?(ns|us|ms|s|)"
_ROW = re.compile(rf"\n *+(\S++(?: \S++)*?) ++(?:{_TIME} +{_TIME} +(\d+)(.*)|(ERROR OCCURRED|SKIPPED): '(.*)')")
_HEADING = re.compile(r"\n *+Benchmark +Time(?:\((\w+)\))? +CPU\S* +Iterations(.*)")
_NAMED = re.compile(r"\n *+BM_(?!.*_(?:cv|BigO|RMS|stddev) ).*")
_CONTEXT = re.compile(r"\n(?:(\d[\d/:TZ+ -]{7,30})\n++(?:.++\n++){0,3}?)?Run on \((\d{1,6}) X ")
_COUNTER = re.compile(rf"(?<!\S)(?:([^\s=]++)=)?{NUMBER}([kKMGTPmunp]?)(i?)(B/s| items/s|/s|s|%)?(?!\S)")
_PREFIXES = {"k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "": 0, "m": -1, "u": -2, "n": -3, "p": -4}
_RATES = {"items_per_second": "items/s", "bytes_per_second": "B/s"}
_NO_COUNTERS = {"iterations", "family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads"}
_NO_COUNTERS |= {"", "name", "real_time", "cpu_time", "time_unit", "label", "error_occurred", "error_message"}


class _Row(Loose):
    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    real_time: Number = None
    cpu_time: Number = None
    time_unit: str = "ns"
    error_occurred: bool = False
    error_message: str | None = None
    skipped: bool = False
    skip_message: str | None = None


class _Context(Loose):
    date: str | None = None
    host_name: str | None = None
    num_cpus: int | None = None


class _File(Loose):
    context: _Context = _Context()
    benchmarks: list[_Row]


@dataclass
class _Rows:
    """All with one name. Whether they are aggregates may show only at the file's end."""

    role: tuple[str, str] | None = None  # the case and the aggregate's name, where the file says
    count: int = 0
    iterations: str = ""
    figures: dict[tuple[str, str, float], list[float]] = field(default_factory=dict)  # by metric, unit and step
    failure: tuple[Status, str | None] | None = None

    def add(self, metric: str, value: float | None, unit: str, step: float = 0) -> None:
        if value is not None:
            self.figures.setdefault((metric, unit, step), []).append(value)


class GoogleBenchmark(Format):
    """Google Benchmark's JSON, CSV and console output."""

    columns = ("name", "iterations", "real_time", "cpu_time")

    def __init__(self, file: str, hints: Hints) -> None:
        super().__init__(file, hints)
        self._rows: dict[str, _Rows] = {}
        self._heading: tuple[str, list[str]] | None = None  # the unit of bare times, and the names of bare counters
        self._next: tuple[datetime | None, set[str]] | None = None  # a later context's time, and the names before it
        self._unread: list[str] = []

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any("real_time" in row or "error_occurred" in row for row in loose.items(data, "benchmarks"))

    def read_json(self, data: Any) -> None:
        file = _File.model_validate(data)
        self.run.time = self.time(file.context.date)
        self.run.machine.host, self.run.machine.logical_cores = file.context.host_name, file.context.num_cpus
        for row in file.benchmarks:
            extra = (row.model_extra or {}).items()
            self._add(row, {name: loose.number(value) for name, value in extra if not isinstance(value, str)})
        self.finish()

    def read_table(self, table: Table) -> None:
        self._read_context(table.title)
        spelt = dict(zip(table.header.names, table.header.cells, strict=True))
        for cells in table:
            self.place = table.place
            if "cpu_time" not in cells:  # such as the context of another run
                table.pass_over(",".join(cells.values()))
                continue
            row = _Row(
                name=self.required(cells, "name"),
                time_unit=cells.get("time_unit") or "ns",
                error_occurred=cells.get("error_occurred", "").lower() in ("true", "1"),
                error_message=cells.get("error_message"),
                skipped=cells.get("error_occurred", "").lower() == "false" and not cells.get("real_time"),
                skip_message=cells.get("error_message"),
            )
            if row.name.endswith("_BigO"):  # its unit is a formula
                continue
            row.real_time, row.cpu_time = table.number(cells, "real_time"), table.number(cells, "cpu_time")
            counters = [name for name in cells if name not in _NO_COUNTERS]
            self._add(row, {n if n in _RATES else spelt.get(n, n): self.extra(table, cells, n) for n in counters})
            self._rows[row.name].iterations = cells["iterations"]
        self.finish()

    def read_text(self, text: str) -> None:
        text = f"\n{text}"
        if not (self._heading or "BM_" in text or "Iterations" in text or "Run on (" in text):
            return
        starts = [match.start() for pattern in (_CONTEXT, _HEADING) for match in pattern.finditer(text)]
        for start, end in itertools.pairwise([0, *sorted(starts), len(text)]):
            self._read_context(part := text[start:end])
            if heading := _HEADING.match(part):
                self._heading = heading[1] or "", [] if "UserCounters" in heading[2] else heading[2].split()
            if self._heading or "\nBM_" in part:
                self._read_rows(part, *(self._heading or ("", [])))

    def _read_rows(self, text: str, bare_unit: str, columns: list[str]) -> None:
        for name, real, real_unit, cpu, cpu_unit, iterations, counters, fault, message in _ROW.findall(text):
            if not (fault or bare_unit or (real_unit and cpu_unit)):
                continue
            if self._next and name in self._next[1]:  # logs were joined, and this one is of another day
                self.finish()
                self.start_run().time, self._rows, self._next = self._next[0], {}, None
            rows = self._rows.get(name) or self._rows.setdefault(name, _Rows())
            rows.count, rows.iterations = rows.count + 1, iterations
            if fault:
                rows.failure = "unsupported" if fault == "SKIPPED" else "failed", message
                continue
            rows.add(LATENCY, float(real), real_unit or bare_unit, 10.0 ** -len(real.partition(".")[2]))
            rows.add("cpu_time", float(cpu), cpu_unit or bare_unit)
            matches = _COUNTER.findall(counters)
            titles = columns if len(columns) == len(matches) else [""] * len(matches)
            for column, (label, number, prefix, binary, unit) in zip(titles, matches, strict=True):
                label = label or column or {"B/s": "bytes_per_second", " items/s": "items_per_second"}.get(unit, "")
                base = 1024.0 if binary or label == "bytes_per_second" else 1000.0  # also where it prints no i
                if label and unit != "%":
                    stored = _RATES.get(label) or {"/s": "1/s"}.get(unit, unit)
                    rows.add(label, float(number) * base ** _PREFIXES[prefix], stored)
        if self._heading:
            self._unread += [line for line in _NAMED.findall(text) if not _ROW.match(line)]

    def finish(self) -> None:
        if self._unread:
            self.run.notes.append(unread_note(len(self._unread), self._unread[0]))
        self._unread = []
        # A benchmark may itself be called BM_reduce_mean. Aggregates come in sets of one count, or after repetitions.
        sets = Counter(
            (m[1], rows.iterations) for name, rows in self._rows.items() if (m := _AGGREGATE.fullmatch(name))
        )
        for name, rows in self._rows.items():
            base, aggregate = rows.role or (name, "")
            stem, _, suffix = name.rpartition("_")
            is_usual = _AGGREGATE.fullmatch(name) and (self._rows.get(stem, _Rows()).count > 1 or suffix == "RMS")
            if not rows.role and (is_usual or sets[stem, rows.iterations] > 1):
                base, aggregate = stem, suffix
            has_median = f"{base}_median" in self._rows
            if aggregate not in ("", "median" if has_median else "mean"):
                continue
            if rows.failure:
                self.mark(self.case(base), *rows.failure)
            for (metric, unit, step), values in rows.figures.items():
                if metric == LATENCY and (self.unit(unit) or (1, ""))[1] != "s":
                    raise InputError(f"{self.file}: {name} is in {unit!r}. Say which unit that is: --unit {unit}=ms")
                self.add_all(self.case(base), metric, values, unit, step=step, is_summary=bool(aggregate))

    def _read_context(self, text: str) -> None:
        if "Run on (" in text and (context := _CONTEXT.search(f"\n{text}")):
            time = self.time(context[1])
            self._next = (time, set(self._rows)) if time and self.run.time not in (None, time) else None
            self.run.time = self.run.time or time
            self.run.machine.logical_cores = int(context[2])

    def _add(self, row: _Row, counters: dict[str, float | None]) -> None:
        rows = self._rows.setdefault(row.name, _Rows())
        rows.count += 1
        if row.run_type == "aggregate" and row.run_name and row.aggregate_name:
            rows.role = row.run_name, row.aggregate_name
        elif row.run_type == "iteration":
            rows.role = row.name, ""
        if row.error_occurred or row.skipped:
            rows.failure = ("failed", row.error_message) if row.error_occurred else ("unsupported", row.skip_message)
            return
        rows.add(LATENCY, row.real_time or 0, row.time_unit)
        rows.add("cpu_time", row.cpu_time, row.time_unit)
        for name, value in counters.items():
            if name not in _NO_COUNTERS:
                rows.add(name, value, _RATES.get(name, ""))
