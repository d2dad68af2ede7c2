"""jitlap's own records, as a run's folder and --json have them."""

import os
from typing import Any

from jitlap.formats.common import loose
from jitlap.formats.common.format import Format
from jitlap.record.job import record_of


class Native(Format):
    """jitlap's own records."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any({"format", "id", "machine"} <= record.keys() for record in _records(data))

    def read_json(self, data: Any) -> None:
        for record in _records(data):
            self.records.append(record_of(self.file, record).as_delivered())
        if os.path.basename(self.file) == "run.json":  # its logs are not results of their own
            self.covers = ["logs/", "artifacts/", "results/", "plan.json", ".lock", ".pushed", ".unpushed"]


def _records(data: Any) -> list[dict[str, Any]]:
    return loose.items(data, "runs") or loose.items(data) or loose.items([data])
