"""github-action-benchmark: its custom JSON, and data.js, which is a whole history. That is parsed, never run."""

import json
import re
from collections.abc import Iterable
from typing import IO, Any

from pydantic import RootModel

from jitlap.errors import InputError
from jitlap.formats.common import loose
from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose, Number
from jitlap.record import metrics
from jitlap.record.metrics import Better
from jitlap.record.rows import Row
from jitlap.worker.clock import LATENCY

_HIGHER_TOOLS = ("customBiggerIsBetter", "pytest", "benchmarkjs")
_METRICS = {"s": LATENCY, "B": "size", "B/s": "bandwidth", "FLOP/s": "flops"}
_CALL_RATES = ("iter/s", "ops/s", "op/s", "it/s")
_OWN_EXTRA = re.compile(r"metric: (.+)\nbetter: (lower|higher)")


class _Bench(Loose):
    name: str
    value: Number
    unit: str | None = None
    extra: Any = None


class _Commit(Loose):
    id: str | None = None
    timestamp: str | None = None


class _Entry(Loose):
    commit: _Commit = _Commit()
    date: str | None = None
    tool: str | None = None
    benches: list[_Bench]


class _History(Loose):
    entries: dict[str, list[_Entry]]


class GithubAction(Format):
    """github-action-benchmark's custom JSON and data.js."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        if isinstance(data, dict) and isinstance(suites := data.get("entries"), dict):
            return any("benches" in entry for entries in suites.values() for entry in loose.items(entries))
        return any({"name", "value"} <= bench.keys() for bench in loose.items(data))

    def read_json(self, data: Any) -> None:
        if isinstance(data, list):
            return self._add(RootModel[list[_Bench]].model_validate(data).root, None, None, self.file)
        history = _History.model_validate(data).entries
        for suite, entries in history.items():
            for index, entry in enumerate(entries):
                run, self.place = self.start_run(), f"{self.file}: entries.{suite}.{index}"
                run.suite, run.source.commit = suite, entry.commit.id
                run.time = self.time(entry.date or entry.commit.timestamp)
                better: Better = "higher" if entry.tool in _HIGHER_TOOLS else "lower"
                self._add(entry.benches, suite, better if entry.tool else None, self.place)
        return None

    def _add(self, benches: list[_Bench], suite: str | None, better: Better | None, place: str) -> None:
        """Suites often run the same names on different machines, so the suite is part of a case."""
        for bench in benches:
            self.place, name = f"{place}: {bench.name[:80]!r}", bench.name
            unit = (bench.unit or "").partition("\t")[0].strip()  # Go's goes on with the line's other figures
            scale, stored = self.unit(unit) or (1, unit)
            metric = _METRICS.get(stored, "throughput" if stored.endswith("/s") else "value")
            way = (better or metrics.better(name, "")) if metric == "value" else None
            if own := _OWN_EXTRA.fullmatch(str(bench.extra)):
                name, metric = name.removesuffix(f" | {own[1]}"), own[1]
                way = "higher" if own[2] == "higher" else "lower"
            case = self.case(name, suite=suite)
            if bench.value is None:
                self.mark(case, "failed", "its value is not a number")
                continue
            self.settle(case, metric, unit, way)
            self.add(case, metric, bench.value, unit, better=way)
            if stored in _CALL_RATES and not own:
                self.add(case, LATENCY, 1 / (bench.value * scale or -1), "s")


def write(rows: Iterable[Row], file: IO[str]) -> list[str]:
    """Returns what the format could not hold."""
    benches, failed, ways = [], 0, set()
    for row in rows:
        if row["metric"] is None:
            failed += 1
            continue
        name = row["case"] if row["metric"] == LATENCY else f"{row['case']} | {row['metric']}"
        extra = f"metric: {row['metric']}\nbetter: {row['better']}"
        benches.append({"name": name, "unit": row["unit"] or "count", "value": row["value"], "extra": extra})
        ways.add(row["better"])
    if failed and not benches:
        raise InputError("this run has no figures, and the format has no place for failures. Export csv, or give --run")
    file.write(json.dumps(benches, indent=2) + "\n")
    notes = []
    if failed:
        notes.append(f"this format has no place for results without figures, so it lacks {failed:,}")
    if len(ways) > 1:
        notes.append(
            "the action takes one direction for a whole file, and this has both. Use --better lower or --better higher"
        )
    return notes
