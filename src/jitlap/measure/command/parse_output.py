"""Takes a command's figures from output in a format that `import` reads."""

from dataclasses import dataclass, field
from typing import IO

from jitlap.children.child import Fault
from jitlap.errors import InputError
from jitlap.formats.common import recognise
from jitlap.formats.common.format import Hints
from jitlap.record.case import Settings, group
from jitlap.record.job import JobRecord
from jitlap.record.result import RAN, Metric

_DOING = "reading the command's results"


@dataclass
class Formatted:
    metrics: dict[str, Metric] = field(default_factory=dict)
    is_validated: bool = False
    warnings: list[str] = field(default_factory=list)


def read(settings: Settings, name: str, stream: IO[bytes]) -> Formatted:
    """Where there are several cases, each is like a stage, and its metrics have its name in front."""
    kind = str(settings["format"])
    hints = Hints(better=group(settings, "better"))  # type: ignore[arg-type]
    try:
        readers = [reader for _, reader in recognise.read(name, stream, recognise.formats(kind), hints, [])]
        records: list[JobRecord] = [record for reader in readers for record in reader.records]
        records += [draft.streamed(kind, name).whole() for reader in readers for draft in reader.runs]
    except recognise.Unrecognised:
        raise _failed("no results", f"{name} has no results in the format {kind}") from None
    except InputError as error:
        raise _failed("unreadable", str(error)) from None
    if len(records) > 1 or (results := records[0].series_results()) is None:
        raise _failed("several runs", f"{name} must hold one run. To store a history, use `jitlap import`")
    if bad := [result for result in results if result.status not in RAN]:
        more = f" (and {len(bad) - 1} more)" if len(bad) > 1 else ""
        raise Fault(bad[0].status, f"{bad[0].case}: {bad[0].reason}{more}", "check", _DOING, symptom=bad[0].case)
    formatted = Formatted(is_validated=all(result.status == "ok" for result in results))
    for result in results:
        prefix = f"{result.case}." if len(results) > 1 else ""
        formatted.metrics |= {prefix + metric: figures for metric, figures in result.metrics.items()}
        formatted.warnings += result.warnings
    about_flags = {note for reader in readers for note in reader.flag_notes}  # which only `import` has
    formatted.warnings += [note for note in records[0].notes if note not in about_flags]
    return formatted


def _failed(symptom: str, message: str) -> Fault:
    return Fault("failed", message, "check", _DOING, symptom=symptom)
