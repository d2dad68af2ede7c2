"""Continuous benchmarking for ML compilers.

The names in `__all__` are the public interface. They load on first use, because workers import this package
in environments that have none of its dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from jitlap.api.ab import ab
    from jitlap.api.bisect import bisect
    from jitlap.api.browse import history
    from jitlap.api.cache import cache_usage
    from jitlap.api.catalog import list_backends, list_cases, list_formats, list_workloads
    from jitlap.api.changes import changes
    from jitlap.api.cluster import agent, list_agents, scheduler
    from jitlap.api.compare import compare
    from jitlap.api.doctor import doctor
    from jitlap.api.export import export, rows
    from jitlap.api.gc import gc
    from jitlap.api.import_ import import_files
    from jitlap.api.init import init, suite_schema
    from jitlap.api.merge import merge
    from jitlap.api.noise import noise
    from jitlap.api.pack import pack
    from jitlap.api.profile import profile
    from jitlap.api.remove import remove
    from jitlap.api.replay import replay
    from jitlap.api.run import run
    from jitlap.api.stored import load_run
    from jitlap.api.sync import sync
    from jitlap.api.workflows import init_github
    from jitlap.formats.reading.format import Format
    from jitlap.publish.github import publish_github
    from jitlap.report.files import write_report
    from jitlap.report.pages.folder import write_dashboard
    from jitlap.report.pages.server import serve
    from jitlap.runner.cluster.certificates import make_certificates
    from jitlap.text.errors import ArtifactError, ClusterError, HistoryError, InputError, PublishError
    from jitlap.worker.backend import Backend
    from jitlap.worker.devices import Device
    from jitlap.worker.errors import Unavailable, Unsupported
    from jitlap.worker.kernels import Event, Launch
    from jitlap.worker.workload import Stage, Workload

_HOMES = {
    "ArtifactError": "text.errors",
    "Backend": "worker.backend",
    "ClusterError": "text.errors",
    "Device": "worker.devices",
    "Event": "worker.kernels",
    "Format": "formats.reading.format",
    "HistoryError": "text.errors",
    "InputError": "text.errors",
    "Launch": "worker.kernels",
    "PublishError": "text.errors",
    "Stage": "worker.workload",
    "Unavailable": "worker.errors",
    "Unsupported": "worker.errors",
    "Workload": "worker.workload",
    "ab": "api.ab",
    "agent": "api.cluster",
    "bisect": "api.bisect",
    "cache_usage": "api.cache",
    "changes": "api.changes",
    "compare": "api.compare",
    "doctor": "api.doctor",
    "export": "api.export",
    "gc": "api.gc",
    "history": "api.browse",
    "import_files": "api.import_",
    "init": "api.init",
    "init_github": "api.workflows",
    "list_agents": "api.cluster",
    "list_backends": "api.catalog",
    "list_cases": "api.catalog",
    "list_formats": "api.catalog",
    "list_workloads": "api.catalog",
    "load_run": "api.stored",
    "make_certificates": "runner.cluster.certificates",
    "merge": "api.merge",
    "noise": "api.noise",
    "pack": "api.pack",
    "profile": "api.profile",
    "publish_github": "publish.github",
    "remove": "api.remove",
    "replay": "api.replay",
    "rows": "api.export",
    "run": "api.run",
    "scheduler": "api.cluster",
    "serve": "report.pages.server",
    "suite_schema": "api.init",
    "sync": "api.sync",
    "write_dashboard": "report.pages.folder",
    "write_report": "report.files",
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
