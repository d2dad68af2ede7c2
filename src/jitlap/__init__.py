"""Continuous benchmarking for ML compilers.

The names in `__all__` are the public interface. They load on first use, because workers import this package
in environments that have none of its dependencies.
"""

from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from jitlap.api.artifacts.gc import gc as gc
    from jitlap.api.artifacts.sync import sync as sync
    from jitlap.api.cache import cache_usage as cache_usage
    from jitlap.api.catalog import list_backends as list_backends
    from jitlap.api.catalog import list_cases as list_cases
    from jitlap.api.catalog import list_formats as list_formats
    from jitlap.api.catalog import list_workloads as list_workloads
    from jitlap.api.cluster import agent as agent
    from jitlap.api.cluster import list_agents as list_agents
    from jitlap.api.cluster import scheduler as scheduler
    from jitlap.api.doctor import doctor as doctor
    from jitlap.api.history.browse import history as history
    from jitlap.api.history.changes import changes as changes
    from jitlap.api.history.compare import compare as compare
    from jitlap.api.history.export import export as export
    from jitlap.api.history.export import rows as rows
    from jitlap.api.history.import_ import import_files as import_files
    from jitlap.api.history.remove import remove as remove
    from jitlap.api.merge import merge as merge
    from jitlap.api.starters.init import init as init
    from jitlap.api.starters.init import suite_schema as suite_schema
    from jitlap.api.starters.workflows import init_github as init_github
    from jitlap.api.stored import load_run as load_run
    from jitlap.dashboard.folder import write_dashboard as write_dashboard
    from jitlap.dashboard.server import serve as serve
    from jitlap.errors import ArtifactError as ArtifactError
    from jitlap.errors import ClusterError as ClusterError
    from jitlap.errors import HistoryError as HistoryError
    from jitlap.errors import InputError as InputError
    from jitlap.errors import Interrupted as Interrupted
    from jitlap.errors import JitlapError as JitlapError
    from jitlap.errors import PublishError as PublishError
    from jitlap.formats.common.format import Format as Format
    from jitlap.jobs.ab.job import ab as ab
    from jitlap.jobs.ab.noise import noise as noise
    from jitlap.jobs.ab.record import Ab as Ab
    from jitlap.jobs.bisect.job import bisect as bisect
    from jitlap.jobs.bisect.record import Bisection as Bisection
    from jitlap.jobs.profile.job import profile as profile
    from jitlap.jobs.profile.record import Profile as Profile
    from jitlap.jobs.reduce.job import reduce as reduce
    from jitlap.jobs.reduce.record import Reduction as Reduction
    from jitlap.jobs.replay.job import replay as replay
    from jitlap.jobs.replay.record import Replay as Replay
    from jitlap.jobs.run.job import run as run
    from jitlap.packs.pack import pack as pack
    from jitlap.pipeline.cluster.certificates import make_certificates as make_certificates
    from jitlap.publish.files import write_report as write_report
    from jitlap.publish.github import publish_github as publish_github
    from jitlap.record.changes import Changes as Changes
    from jitlap.record.changes import Compared as Compared
    from jitlap.record.changes import History as History
    from jitlap.record.comparison import Comparison as Comparison
    from jitlap.record.result import Metric as Metric
    from jitlap.record.result import Result as Result
    from jitlap.record.run import Run as Run
    from jitlap.worker.backend import Backend as Backend
    from jitlap.worker.devices import Device as Device
    from jitlap.worker.errors import Unavailable as Unavailable
    from jitlap.worker.errors import Unsupported as Unsupported
    from jitlap.worker.kernels import Event as Event
    from jitlap.worker.kernels import Launch as Launch
    from jitlap.worker.workload import Stage as Stage
    from jitlap.worker.workload import Workload as Workload

_HOMES = {
    "Ab": "jobs.ab.record",
    "ArtifactError": "errors",
    "Backend": "worker.backend",
    "Bisection": "jobs.bisect.record",
    "Changes": "record.changes",
    "ClusterError": "errors",
    "Compared": "record.changes",
    "Comparison": "record.comparison",
    "Device": "worker.devices",
    "Event": "worker.kernels",
    "Format": "formats.common.format",
    "History": "record.changes",
    "HistoryError": "errors",
    "InputError": "errors",
    "Interrupted": "errors",
    "JitlapError": "errors",
    "Launch": "worker.kernels",
    "Metric": "record.result",
    "Profile": "jobs.profile.record",
    "PublishError": "errors",
    "Reduction": "jobs.reduce.record",
    "Replay": "jobs.replay.record",
    "Result": "record.result",
    "Run": "record.run",
    "Stage": "worker.workload",
    "Unavailable": "worker.errors",
    "Unsupported": "worker.errors",
    "Workload": "worker.workload",
    "ab": "jobs.ab.job",
    "agent": "api.cluster",
    "bisect": "jobs.bisect.job",
    "cache_usage": "api.cache",
    "changes": "api.history.changes",
    "compare": "api.history.compare",
    "doctor": "api.doctor",
    "export": "api.history.export",
    "gc": "api.artifacts.gc",
    "history": "api.history.browse",
    "import_files": "api.history.import_",
    "init": "api.starters.init",
    "init_github": "api.starters.workflows",
    "list_agents": "api.cluster",
    "list_backends": "api.catalog",
    "list_cases": "api.catalog",
    "list_formats": "api.catalog",
    "list_workloads": "api.catalog",
    "load_run": "api.stored",
    "make_certificates": "pipeline.cluster.certificates",
    "merge": "api.merge",
    "noise": "jobs.ab.noise",
    "pack": "packs.pack",
    "profile": "jobs.profile.job",
    "publish_github": "publish.github",
    "reduce": "jobs.reduce.job",
    "remove": "api.history.remove",
    "replay": "jobs.replay.job",
    "rows": "api.history.export",
    "run": "jobs.run.job",
    "scheduler": "api.cluster",
    "serve": "dashboard.server",
    "suite_schema": "api.starters.init",
    "sync": "api.artifacts.sync",
    "write_dashboard": "dashboard.folder",
    "write_report": "publish.files",
}

__all__ = list(_HOMES)

_on_command_line = ContextVar("on_command_line", default=False)
"""The command line has parsed its arguments already, and its errors name flags."""


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jitlap' has no attribute {name!r}")
    member = getattr(import_module(f"jitlap.{_HOMES[name]}"), name)
    if isinstance(member, type) or _on_command_line.get():
        return member
    return import_module("jitlap.api.calls").checked(member)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
