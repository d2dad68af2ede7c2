"""SHARK-Turbine's torchbench CSV."""

from jitlap.errors import InputError
from jitlap.formats.common.format import Format
from jitlap.text.tables import Table
from jitlap.worker.clock import LATENCY


class Turbine(Format):
    """SHARK-Turbine's torchbench CSV."""

    columns = ("model", "avg_latency")

    def read_table(self, table: Table) -> None:
        for row in table:
            self.place = table.place
            case = self.case(self.required(row, "model"), backend="iree")
            if not (latency := table.number(row, "avg_latency")):
                self.mark(case, "failed", "its row has no latency")
            elif (numerics := row.get("numerics", "").lower()) in ("true", "pass", "passed"):
                self.mark(case, "ok")
            elif numerics in ("false", "fail", "failed"):
                self.mark(case, "wrong", f"its numerics are {row['numerics']}")
            elif numerics not in ("", "n/a", "#n/a", "none"):
                raise InputError(f"{self.place}: numerics is {row['numerics'][:60]!r}. Write True, False or N/A")
            self.add(case, LATENCY, latency or None, "s")
            self.add(case, "throughput", table.number(row, "avg_iter_per_sec"), "iter/s")
            self.add(case, "speedup", table.number(row, "speedup_over_eager"))
