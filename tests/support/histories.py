"""Writes histories as jitlap's own records, and imports them."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta

import jitlap

BETTER = {"latency": ("s", "lower"), "throughput": ("1/s", "higher"), "breaks": ("", "lower")}
BETTER |= {"kernel_count": ("", "lower"), "compile_time": ("s", "lower")}


def commit(place):
    return f"{place:07}{'c' * 33}"


class Lab:
    """Each run is an hour after the last, with noise of half a percent."""

    def __init__(self, folder, db=None):
        self._file, self._db, self._runs = folder / "runs.json", db, []
        self._hours, self._random = itertools.count(), random.Random(0)

    def case(self, value=1.0, name="net", metric="latency", noise=0.005, settings=None, **more):
        """A text in place of a value is a status."""
        settings = {"workload": name, "backend": "iree", "device": "cpu", "threads": 2} | (settings or {})
        shown = "".join(f" {key}={settings[key]}" for key in ("pip", "python", "git") if key in settings)
        result = {"case": f"{name} iree {settings['device']}{shown}", "settings": settings, "status": "ok", **more}
        if isinstance(value, str):
            return result | {"status": value, "reason": f"it was {value}"}
        figure = dict(zip(("unit", "better"), BETTER[metric], strict=True))
        return result | {"metrics": {metric: figure | {"value": value * (1 + self._random.gauss(0, noise))}}}

    def run(self, at, *results, branch="main", dirty=False, suite=None, **machine):
        hour = next(self._hours)
        record = {"format": 1, "id": f"run{hour}", "jitlap": "1", "suite": suite, "results": results}
        record["started"] = record["finished"] = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)).isoformat()
        record["source"] = {"commit": commit(at) if isinstance(at, int) else at, "branch": branch, "dirty": dirty}
        self._runs.append(record | {"machine": {"host": "one", "cpu": "Zen", "usable_cores": 2} | machine})
        return record["id"]

    def wait(self, hours):
        for _ in range(hours):
            next(self._hours)

    def series(self, values, start=0, **how):
        for place, value in enumerate(values, start):
            self.run(place, self.case(value, **how))

    def store(self):
        if self._runs:
            self._file.write_text(json.dumps(self._runs))
            jitlap.import_files(self._file, db=self._db)
            self._runs = []

    def changes(self, **options):
        self.store()
        return jitlap.changes(db=self._db, **options)

    def compare(self, *sides, **options):
        self.store()
        return jitlap.compare(*sides, db=self._db, **options)

    def history(self, *keywords, **options):
        self.store()
        return jitlap.history(keywords, db=self._db, **options)
