"""The short tables of `list` and `doctor`."""

from rich.console import Console

from jitlap.api.catalog import CaseInfo, PluginInfo, WorkloadInfo
from jitlap.api.doctor import Health
from jitlap.record.case import spell
from jitlap.report import words
from jitlap.report.layout import Cell, show, show_columns, text


def show_workloads(console: Console, workloads: list[WorkloadInfo]) -> None:
    rows: list[list[Cell]] = [[text(name, "bold") for name in ("workload", "")]]
    for workload in workloads:
        params = [name if value is None else f"{name}={spell(value)}" for name, value in workload.params.items()]
        rows.append([workload.name, workload.summary + (f" Params: {' '.join(params)}" if params else "")])
    rows += [
        ["FILE.py:FUNCTION", "Your function, which takes the params and returns (module, inputs)."],
        ["FILE.onnx", "An ONNX file. Params set its symbolic dimensions."],
        ["FILE.pt2", "A program saved by torch.export."],
    ]
    show_columns(console, rows)


def show_plugins(console: Console, kind: str, plugins: list[PluginInfo]) -> None:
    show_columns(console, [[text(kind, "bold"), ""], *([plugin.name, plugin.summary] for plugin in plugins)])


def show_cases(console: Console, cases: list[CaseInfo]) -> None:
    show_columns(
        console, [[case.case, f"known failure: {case.known_failure}" if case.known_failure else ""] for case in cases]
    )


def show_health(console: Console, health: Health) -> None:
    show(console, words.machine(health.machine))
    if not health.machine.gpus:
        show(console, "No GPU was found.")
    show(console)
    rows: list[list[Cell]] = [[text(name, "bold") for name in ("backend", "device", "status", "")]]
    for item in health.backends:
        versions = [words.compiler(item.compiler), item.compiler.c_compiler] if item.compiler else []
        status = text(item.status, words.status_style(item.status))
        rows.append([item.backend, item.device, status, item.reason or ", ".join(filter(None, versions))])
    show_columns(console, rows)
