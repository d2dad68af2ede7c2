"""hyperfine's --export-json and --export-csv."""

from typing import Any

from jitlap.formats.common import loose
from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose
from jitlap.record.metrics import PEAK_MEMORY
from jitlap.text.tables import Table
from jitlap.worker.clock import LATENCY


class _Command(Loose):
    command: str
    mean: float | None
    median: float | None = None
    user: float | None = None
    system: float | None = None
    times: list[float] | None = None
    memory_usage_byte: list[float] | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, str] = {}


class _File(Loose):
    results: list[_Command]


class Hyperfine(Format):
    """hyperfine's JSON and CSV."""

    columns = ("command", "mean", "stddev", "user", "system")

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any("command" in result for result in loose.items(data, "results"))

    def read_json(self, data: Any) -> None:
        for index, result in enumerate(_File.model_validate(data).results):
            if index:  # hyperfine gives the most memory that any command has taken so far
                result.memory_usage_byte = None
            self._add(result)

    def read_table(self, table: Table) -> None:
        for row in table:
            self.place = table.place
            figures = {name: table.number(row, name) for name in ("mean", "median", "user", "system")}
            given = {name.removeprefix("parameter_"): row[name] for name in row if name.startswith("parameter_")}
            command = self.required(row, "command")
            self._add(_Command.model_validate({"command": command, "parameters": given, **figures}))

    def _add(self, result: _Command) -> None:
        case = self.case(result.command, **{f"param.{name}": value for name, value in result.parameters.items()})
        if bad := [code for code in result.exit_codes if code != 0]:
            how = "a signal" if bad[0] is None else f"status {bad[0]}"
            self.mark(case, "failed", f"{len(bad)} of its {len(result.exit_codes)} runs ended with {how}")
        if result.times:
            self.add_all(case, LATENCY, result.times, "s")
        else:
            self.add_summary(case, LATENCY, result.median or result.mean or 0, "s")
        self.add_summary(case, "user_time", result.user, "s")
        self.add_summary(case, "system_time", result.system, "s")
        if result.memory_usage_byte:
            self.add_all(case, PEAK_MEMORY, result.memory_usage_byte, "B")
