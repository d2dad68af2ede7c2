"""Writes support.md from runs of support.yaml. A later run's result replaces an earlier one's.

jitlap run docs/support.yaml --json support.json; python docs/make_support.py support.json
"""

import re
import sys
from pathlib import Path

import jitlap
from jitlap.report import words


def cause(result):
    """Without this machine's paths."""
    reason = re.sub(r"(?<![\w.])/(?:[\w.@+-]+/)+", "", result.cause or result.reason)
    reason = " ".join(reason.replace("`", "'").split())
    return f"`{reason[:300]}{'...' if len(reason) > 300 else ''}`"


def page(runs):
    results = {
        (result.settings["workload"], result.settings["backend"]): result for run in runs for result in run.results
    }
    workloads, backends = (list(dict.fromkeys(names)) for names in zip(*results, strict=True))
    rows, errors = [["workload", *(f"`{name}`" for name in backends)], ["---"] * (len(backends) + 1)], []
    for workload in workloads:
        rows.append([f"`{workload}`"])
        for backend in backends:
            result = results[workload, backend]
            if result.status != "ok":
                errors.append(f"{len(errors) + 1}. `{workload}` on `{backend}`: {cause(result)}")
            rows[-1].append(result.status if result.status == "ok" else f"**{result.status}** ({len(errors)})")
    versions = {result.compiler.name: result.compiler.version for result in results.values() if result.compiler}
    parts = [
        "# What runs where",
        "`docs/make_support.py` writes this page from a run of [support.yaml](support.yaml), in fp32 on the CPU. "
        "`ok` means that the outputs passed [the check](accuracy.md). The diffusion pipelines are at their tiny size.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "\n".join(errors),
        f"The machine: {words.machine(runs[-1].machine)}.",
        f"The compilers: {', '.join(f'{name} {version}' for name, version in versions.items())}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("support.md").write_text(page(list(map(jitlap.load_run, sys.argv[1:]))), "utf-8")
