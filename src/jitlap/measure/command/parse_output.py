"""Takes a command's figures from output in a format that `import` reads."""

from dataclasses import dataclass, field
from typing import IO

from jitlap.children.child import Fault
from jitlap.errors import InputError
from jitlap.formats.common import recognise
from jitlap.formats.common.format import Hints
from jitlap.record.case import Settings, group
from jitlap.record.result import RAN, Metric
from jitlap.record.run import Header, Run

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
        records: list[Header] = [record for reader in readers for record in reader.records]
        records += [draft.streamed(kind, name).whole() for reader in readers for draft in reader.runs]
    except recognise.Unrecognised:
        raise Fault("failed", f"{name} has no results in the format {kind}", "check", _DOING) from None
    except InputError as error:
        raise Fault("failed", str(error), "check", _DOING) from None
    if len(records) > 1 or not isinstance(run := records[0], Run):
        raise Fault("failed", f"{name} must hold one run. To store a history, use `jitlap import`", "check", _DOING)
    if bad := [result for result in run.results if result.status not in RAN]:
        more = f" (and {len(bad) - 1} more)" * (len(bad) > 1)
        raise Fault(bad[0].status, f"{bad[0].case}: {bad[0].reason}{more}", "check", _DOING)
    found = Formatted(is_validated=all(result.status == "ok" for result in run.results))
    for result in run.results:
        prefix = f"{result.case}." if len(run.results) > 1 else ""
        found.metrics |= {prefix + metric: figures for metric, figures in result.metrics.items()}
        found.warnings += result.warnings
    found.warnings += [note for note in run.notes if "--" not in note]  # the others are about flags of `import`
    return found
