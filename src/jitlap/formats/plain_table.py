"""The plain table, with a row for each figure, as CSV or JSON Lines. `export` writes it with more columns."""

import csv
import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, get_args

from pydantic import TypeAdapter

from jitlap.errors import InputError
from jitlap.formats.common import loose
from jitlap.formats.common.draft import DraftCase, DraftMetric, RunDraft
from jitlap.formats.common.format import Format, Hints, plain_name
from jitlap.formats.common.loose import Loose
from jitlap.record.case import Case, Settings, spell
from jitlap.record.machine import Gpu, Machine, Source
from jitlap.record.metrics import Better
from jitlap.record.result import Status
from jitlap.record.rows import COLUMNS, MAIN_SETTINGS, RUN_COLUMNS, Row, is_setting
from jitlap.suite.settings import is_typed, number_or_text
from jitlap.text import dates
from jitlap.text.tables import Table, as_text, column_name, from_text
from jitlap.worker.clock import LATENCY
from jitlap.worker.errors import suggest

_BLANK = dict.fromkeys(
    (*RUN_COLUMNS, "case", "metric", "unit", "better", "process", "compiler", "status", "reason"), ""
)
_ORIGIN = operator.itemgetter(*RUN_COLUMNS)
_SERIES = operator.itemgetter("case", "metric", "unit", "better", "process")
_LABELS = {name: name for name in (*MAIN_SETTINGS, "threads")} | {"dtype": "precision"}
_LABELS |= {"batch": "param.batch", "batch_size": "param.batch", "seq": "param.seq", "seq_len": "param.seq"}
# A column is about a sample if its name has no other words: `max_ms` is, and `max_tokens` is not.
_REMARK = re.compile(
    r"samples?|iter(ation)?s?|rep(eat|etition)?s?|trial|attempt|round|i|index|id|seed|timestamp|notes?|comments?"
    r"|remarks?|url|log|std(dev)?|stdev|error|range|min|max|mean|median|p\d+"
)
_FILLER = re.compile(r"[mnu]?s|sec|seconds|time|latency|value|run|job|build|ci|no|num|number|dev|file|")
_WHOLE = re.compile(r"(?<=\d)\.0$")  # as pandas writes a column of integers that has a gap
_STATUSES = get_args(Status)
_COUNTS = ("threads", "shard", "timeout", "tolerance", "skip.", "last.")


class _Figures(Loose):
    value: float | None = None
    samples: list[list[float]] | None = None


class PlainTable(Format):
    """The plain table, as CSV or JSON Lines."""

    columns = ("case", "metric", "value")

    def __init__(self, file: str, hints: Hints) -> None:
        super().__init__(file, hints)
        self._drafts: dict[tuple[str, ...], tuple[RunDraft, str]] = {}  # with the place of its first row
        self._known: dict[tuple[str, ...], DraftMetric] = {}
        self._names: dict[object, str] = {}
        self._others: dict[object, dict[str, str | None]] = {}

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any(set(cls.columns) <= row.keys() for row in loose.items(data) or loose.items([data]))

    def read_table(self, table: Table) -> None:
        spelt = {name: from_text(cell) for name, cell in zip(table.header.names, table.header.cells, strict=True)}
        others = [name for name in spelt if is_setting(name)]
        is_export = {"run", "workload"} <= spelt.keys()

        def settings() -> Settings:
            return {
                spelt[name]: _typed(spelt[name], from_text(row[name])) for name in others if is_export and row.get(name)
            }

        labels, unread = _sorted_out([] if is_export else others)
        if "compiler" in spelt and not is_export:
            unread.append("compiler")
        for cells in table:
            row, value = _BLANK | cells, table.number(cells, "value")
            if not is_export:
                cells_by_setting = {key: row.get(name) for name, key in labels.items()}
                row["case"] = self._labelled(plain_name(row["case"]), cells_by_setting)
            draft, series = self._find(row, lambda: table.place, settings, from_text)
            if unread:
                self._refuse_unlike(draft, series, {spelt[name]: row.get(name) for name in unread}, table.place)
            if value is not None and series:
                draft.add(series, value)
            elif not row["status"]:
                self._lacks_value(draft, series, from_text(row["case"]))
        self._finish([] if is_export else [spelt[name] for name in others if name not in labels], from_text)

    def read_json(self, data: Any) -> None:
        rows = TypeAdapter(list[dict[str, Any]]).validate_python(data if isinstance(data, list) else [data])
        unread: dict[str, None] = {}
        for number, given in enumerate(rows, 1):
            self.place = f"{self.file}: row {number}"
            figures, row = _Figures.model_validate(given), {key: _text(given.get(key)) for key in _BLANK}
            others = {key: value for key, value in given.items() if is_setting(key) and value is not None}
            is_export = {"run", "workload"} <= given.keys()
            labels, unknown = _sorted_out([] if is_export else others)
            if not is_export:
                unread |= dict.fromkeys(name for name in others if name not in labels)
            row["case"] = self._labelled(row["case"], {key: spell(others[name]) for name, key in labels.items()})
            settings = TypeAdapter(Settings).validate_python
            draft, series = self._find(row, lambda: self.place, lambda: settings(others) if is_export else {}, str)  # noqa: B023
            if row["compiler"] and not is_export:
                unknown.append("compiler")
            if unknown:
                self._refuse_unlike(draft, series, {name: _text(given[name]) for name in unknown}, self.place)
            if series is None or figures.value is None:
                if not row["status"]:
                    self._lacks_value(draft, series, row["case"])
                continue
            how = {"case": series.subject, "metric": series.metric, "unit": row["unit"], "better": series.better}
            for process, samples in enumerate(figures.samples or []):
                draft.samples(self.series(**how, process=process)).extend(samples)  # type: ignore[arg-type]
            draft.add(self.series(**how, is_summary=figures.samples is not None), figures.value)  # type: ignore[arg-type]
        self._finish(list(unread), str)

    def _labelled(self, case: str, labels: Mapping[str, str | None]) -> str:
        """The name of a case with the settings that its row gives."""
        if not (case and any(labels.values())):
            return case
        if (key := (case, *labels.items())) not in self._names:
            settings: Settings = {
                key: _typed(key, _WHOLE.sub("", from_text(text))) for key, text in labels.items() if text
            }
            name = from_text(case)
            model = str(settings.pop("workload", name))
            shown = {} if model in name else {"param.workload": model}
            whole = Case({"workload": name, **settings, **shown}, Path())
            own = Case({"workload": model, **settings, **({} if model == name else {"name": name})}, Path())
            self._names[key] = self.named(whole.name, own.public_settings).name
        return self._names[key]

    def _refuse_unlike(
        self, draft: RunDraft, series: DraftMetric | None, cells: dict[str, str | None], place: str
    ) -> None:
        """Rows of one run, case and metric are samples of one figure, so nothing else may tell them apart."""
        first = self._others.setdefault((draft, series), cells)
        odd = [name for name, cell in cells.items() if cell and first.get(name) not in (cell, "", None)]
        if series and odd:
            raise InputError(
                f"{place}: this row of {series.subject.name} differs from an earlier one in the column {odd[0]!r}. "
                f"If they are two cases, name that column param.{odd[0]}. If they are samples of one, name it sample"
            )

    def _find(
        self,
        row: dict[str, str],
        place: Callable[[], str],
        settings: Callable[[], Settings],
        text: Callable[[str], str],
    ) -> tuple[RunDraft, DraftMetric | None]:
        """The row's run, in which it marks the row's status, and its series if it names a metric."""
        draft = (self._drafts.get(origin := _ORIGIN(row)) or self._drafts.setdefault(origin, (RunDraft(), place())))[0]
        if (series := self._known.get(key := _SERIES(row))) is None:
            self.place = place()
            case = self.named(text(row["case"]), settings())
            if row["metric"] and (row.get("value") != "" or not row["status"]):
                series = self._known[key] = self._series_of(case, text(row["metric"]), text(row["unit"]), row)
            elif row.get("value"):
                raise InputError(f"{self.place}: the row has a value and no metric. Name one, such as latency")
        if row["compiler"]:
            draft.compilers[self.named(text(row["case"]))] = text(row["compiler"])
        if row["status"]:
            if (status := row["status"].lower()) not in _STATUSES:
                raise InputError(f"{place()}: the status is {row['status'][:60]!r}. {suggest(status, _STATUSES)}")
            draft.mark(self.named(text(row["case"])), status, text(row["reason"]) or None)  # type: ignore[arg-type]
        return draft, series

    def _series_of(self, case: DraftCase, metric: str, unit: str, row: dict[str, str]) -> DraftMetric:
        ways: dict[str, Better | None] = {"": None, "lower": "lower", "higher": "higher"}
        if (way := row["better"].lower()) not in ways:
            raise InputError(f"{self.place}: better is {row['better'][:60]!r}. Write lower or higher")
        if row["process"] and not (row["process"].isdecimal() and len(row["process"]) < 10):
            raise InputError(f"{self.place}: process is {row['process'][:60]!r}. Write a whole number")
        metric = LATENCY if metric.lower() == LATENCY else metric
        if row.get("value") != "" and not (ways[way] and row["run"]):  # an export's are settled
            self.settle(case, metric, unit, ways[way])
        return self.series(case, metric, unit, ways[way], process=int(row["process"] or 0))

    def _lacks_value(self, draft: RunDraft, series: DraftMetric | None, case: str) -> None:
        if series is None:
            draft.mark(self.named(case), "failed", "its row has no value")
        else:
            draft.add(series, float("nan"))  # which fails a latency, and gives any other metric a warning

    def _finish(self, unread: list[str], text: Callable[[str], str]) -> None:
        notes = self.run.notes + [f"the column {name!r} is not read" for name in unread]
        if self.hints.name:
            notes.append("--name does not rename a table's cases")
            self.flag_notes.add(notes[-1])
        order = dates.order_of({origin[1] for origin in self._drafts})
        self.runs = []
        for origin, (draft, place) in self._drafts.items():
            self.place = place
            cells = {name: text(cell) or None for name, cell in zip(RUN_COLUMNS, origin, strict=True)}
            if (cores := cells["cores"]) and not (cores.isdecimal() and len(cores) < 10):
                raise InputError(f"{self.place}: cores is {cores[:60]!r}. Write a whole number")
            gpus = [Gpu(vendor="", name=name) for name in cells["gpu"].split(", ")] if cells["gpu"] else []
            usable = (cores and int(cores)) or None
            draft.machine = Machine(host=cells["machine"], cpu=cells["cpu"], usable_cores=usable, gpus=gpus)
            dirty = (cells["dirty"] or "").lower() in ("true", "1")
            draft.source = Source(commit=cells["commit"], branch=cells["branch"], dirty=dirty)
            draft.time, draft.suite = self.time(cells["time"], order), cells["suite"]
            draft.copy_of, draft.notes = cells["run"], list(notes)
            self.runs.append(draft)


def _sorted_out(columns: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The setting that each of some columns holds, and the columns that may or may not tell cases apart."""
    labels, unknown = {}, []
    for column in columns:
        name = column_name(column)
        if key := _LABELS.get(name) or (name.startswith(("param.", "opt.", "env.")) and column):
            labels[column] = key
        elif not _is_remark(name):
            unknown.append(column)
    return labels, unknown


def _is_remark(name: str) -> bool:
    words = [word for word in re.split(r"[\W_]+", name) if not _FILLER.fullmatch(word)]
    return bool(words) and all(map(_REMARK.fullmatch, words))


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _typed(key: str, text: str) -> Any:
    if key == "pipefail" or (is_typed(key) and text in ("true", "false")):
        return text == "true"
    return number_or_text(text) if is_typed(key) or key.startswith(_COUNTS) else text


def write_csv(rows: Iterable[Row], file: IO[str], settings: Sequence[str], by_sample: bool) -> None:
    """`settings` are all that the rows have."""
    columns = [*COLUMNS, *(["process"] if by_sample else []), *(name for name in settings if name not in COLUMNS)]
    writer = csv.writer(file)
    writer.writerow(map(as_text, columns))
    for row in rows:
        row = row | {"time": row["time"] and row["time"].isoformat()}
        cells = [_cell(row.get(name)) for name in columns]
        if not (by_sample and row["samples"]):
            writer.writerow(cells)
            continue
        value_at = COLUMNS.index("value")
        for process, samples in enumerate(row["samples"]):
            for sample in samples:
                cells[len(COLUMNS)], cells[value_at] = process, sample
                writer.writerow(cells)


def write_json_lines(rows: Iterable[Row], file: IO[str]) -> None:
    for row in rows:
        file.write(json.dumps(row | {"time": row["time"] and row["time"].isoformat()}) + "\n")


def _cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, str) else spell(value) if isinstance(value, bool) else value
