"""Lists what can be run."""

from jitlap.pipeline.choice import Names, SuitePath, Workloads, choose
from jitlap.record.base import Record
from jitlap.record.case import Settings, Value
from jitlap.suite import registry
from jitlap.suite.flags import Given


class WorkloadInfo(Record):
    name: str
    summary: str
    params: dict[str, Value | None]


class PluginInfo(Record):
    name: str
    summary: str


class CaseInfo(Record):
    case: str
    settings: Settings
    known_failure: str | None


def list_workloads() -> list[WorkloadInfo]:
    """The built-in workloads and those of installed plugins, each with its params and their defaults."""
    return [
        WorkloadInfo(
            name=f"{name}:{plugin.signature.argument.upper()}" if plugin.signature.argument else name,
            summary=plugin.signature.summary,
            params=plugin.signature.defaults,
        )
        for name, plugin in registry.workloads().items()
    ]


def list_backends() -> list[PluginInfo]:
    """The backends that jitlap has an adapter for. `doctor` says which of them work here."""
    return [PluginInfo(name=name, summary=plugin.signature.summary) for name, plugin in registry.backends().items()]


def list_formats() -> list[PluginInfo]:
    """The formats that `import_files` and command cases read."""
    return [PluginInfo(name=name, summary=plugin.signature.summary) for name, plugin in registry.formats().items()]


def list_cases(
    suite: SuitePath = None,
    *,
    workloads: Workloads = (),
    backends: Names = (),
    settings: Given | None = None,
    keywords: Names = (),
    size: str | None = None,
) -> list[CaseInfo]:
    """The cases that `run` would run with these arguments. Raises `InputError` with every mistake in them."""
    return [
        CaseInfo(
            case=case.name,
            settings=case.public_settings,
            known_failure=case.known_failure.reason if case.known_failure else None,
        )
        for case in choose(suite, workloads, backends, settings, keywords, size=size).cases
    ]
