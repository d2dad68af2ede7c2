"""Continuous benchmarking for ML compilers.

The names in `__all__` are the public interface. They load on first use, because workers import this package
in environments that have none of its dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from jitlap.api.artifacts.gc import gc
    from jitlap.api.artifacts.sync import sync
    from jitlap.api.cache import cache_usage
    from jitlap.api.catalog import list_backends, list_cases, list_formats, list_workloads
    from jitlap.api.cluster import agent, list_agents, scheduler
    from jitlap.api.doctor import doctor
    from jitlap.api.history.browse import history
    from jitlap.api.history.changes import changes
    from jitlap.api.history.compare import compare
    from jitlap.api.history.export import export, rows
    from jitlap.api.history.import_ import import_files
    from jitlap.api.history.remove import remove
    from jitlap.api.merge import merge
    from jitlap.api.starters.init import init, suite_schema
    from jitlap.api.starters.workflows import init_github
    from jitlap.api.stored import load_run
    from jitlap.dashboard.folder import write_dashboard
    from jitlap.dashboard.server import serve
    from jitlap.errors import ArtifactError, ClusterError, HistoryError, InputError, PublishError
    from jitlap.formats.common.format import Format
    from jitlap.jobs.ab.job import ab
    from jitlap.jobs.ab.noise import noise
    from jitlap.jobs.bisect.job import bisect
    from jitlap.jobs.profile.job import profile
    from jitlap.jobs.replay.job import replay
    from jitlap.jobs.run.job import run
    from jitlap.packs.pack import pack
    from jitlap.pipeline.cluster.certificates import make_certificates
    from jitlap.publish.files import write_report
    from jitlap.publish.github import publish_github
    from jitlap.worker.backend import Backend
    from jitlap.worker.devices import Device
    from jitlap.worker.errors import Unavailable, Unsupported
    from jitlap.worker.kernels import Event, Launch
    from jitlap.worker.workload import Stage, Workload

_HOMES = {
    "ArtifactError": "errors",
    "Backend": "worker.backend",
    "ClusterError": "errors",
    "Device": "worker.devices",
    "Event": "worker.kernels",
    "Format": "formats.common.format",
    "HistoryError": "errors",
    "InputError": "errors",
    "Launch": "worker.kernels",
    "PublishError": "errors",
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

__all__ = [
    "ArtifactError",
    "Backend",
    "ClusterError",
    "Device",
    "Event",
    "Format",
    "HistoryError",
    "InputError",
    "Launch",
    "PublishError",
    "Stage",
    "Unavailable",
    "Unsupported",
    "Workload",
    "ab",
    "agent",
    "bisect",
    "cache_usage",
    "changes",
    "compare",
    "doctor",
    "export",
    "gc",
    "history",
    "import_files",
    "init",
    "init_github",
    "list_agents",
    "list_backends",
    "list_cases",
    "list_formats",
    "list_workloads",
    "load_run",
    "make_certificates",
    "merge",
    "noise",
    "pack",
    "profile",
    "publish_github",
    "remove",
    "replay",
    "rows",
    "run",
    "scheduler",
    "serve",
    "suite_schema",
    "sync",
    "write_dashboard",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jitlap' has no attribute {name!r}")
    return getattr(import_module(f"jitlap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
