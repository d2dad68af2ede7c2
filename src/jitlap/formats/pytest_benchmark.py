"""pytest-benchmark's --benchmark-json, and the runs that it saves."""

from typing import Any

from jitlap.formats.common import loose
from jitlap.formats.common.format import Format
from jitlap.formats.common.loose import Loose
from jitlap.record.machine import Machine, Source
from jitlap.worker.clock import LATENCY

_UNKNOWN = ("", "unversioned", "unknown", "(unknown)", "(detached head)", "HEAD")


class _Stats(Loose):
    median: float
    ops: float | None = None
    data: list[float] = []


class _Benchmark(Loose):
    name: str
    fullname: str | None = None
    stats: _Stats
    extra_info: dict[str, Any] = {}


class _Cpu(Loose):
    brand_raw: str | None = None
    brand: str | None = None
    count: int | None = None


class _Machine(Loose):
    node: str | None = None
    machine: str | None = None
    system: str | None = None
    cpu: _Cpu = _Cpu()


class _Commit(Loose):
    id: str | None = None
    branch: str | None = None
    dirty: bool = False


class _File(Loose):
    machine_info: _Machine = _Machine()
    commit_info: _Commit = _Commit()
    datetime: str | None = None
    benchmarks: list[_Benchmark]


class PytestBenchmark(Format):
    """pytest-benchmark's JSON."""

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return any("stats" in benchmark for benchmark in loose.items(data, "benchmarks"))

    def read_json(self, data: Any) -> None:
        file = _File.model_validate(data)
        host, cpu, commit = file.machine_info, file.machine_info.cpu, file.commit_info
        self.run.time = self.time(file.datetime)
        self.run.machine = Machine(
            host=host.node,
            cpu=cpu.brand_raw or cpu.brand,
            architecture=host.machine,
            logical_cores=cpu.count,
            os=host.system,
        )
        known = [None if text in _UNKNOWN else text for text in (commit.id, commit.branch)]
        self.run.source = Source(commit=known[0], branch=known[1], dirty=commit.dirty)
        for benchmark in file.benchmarks:
            case = self.case(benchmark.fullname or benchmark.name)
            if benchmark.stats.data:
                self.add_all(case, LATENCY, benchmark.stats.data, "s")
            else:
                self.add_summary(case, LATENCY, benchmark.stats.median, "s")
            self.add_summary(case, "throughput", benchmark.stats.ops, "ops/s")
            for name, value in benchmark.extra_info.items():
                self.add(case, f"extra_info.{name}", None if isinstance(value, str) else loose.number(value))
