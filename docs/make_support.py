"""Brings support.md up to date with runs of support.yaml. A cell that no run has stays as it is.

jitlap run docs/support.yaml --json support.json; python docs/make_support.py support.json
"""

import re
import sys
from pathlib import Path

import jitlap
from jitlap.report import words

PAGE = Path(__file__).with_name("support.md")
INTRODUCTION = (
    "`docs/make_support.py` writes this page from runs of [support.yaml](support.yaml) on the CPU, in fp32 unless a "
    "row says otherwise. `ok` means that the outputs passed [the check](accuracy.md), and an empty cell has not "
    "been run. The diffusion pipelines are at their tiny size."
)


def cause(result):
    """Without this machine's paths."""
    reason = re.sub(r"(?<![\w.])/(?:[\w.@+-]+/)+", "", result.cause or result.reason)
    reason = " ".join(reason.replace("`", "'").split())
    return f"`{reason[:300]}{'...' if len(reason) > 300 else ''}`"


def cells_of(text):
    """Each one's status and cause, by its row and column."""
    causes = dict(re.findall(r"^(\d+)\. (`.*`)$", text, re.M))
    (_, *backends), _, *rows = (line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| "))
    return {
        (row[0], backend): (re.findall(r"[a-z_]+", cell)[0], causes.get("".join(re.findall(r"\d", cell))))
        for row in rows
        for backend, cell in zip(backends, row[1:], strict=True)
        if cell
    }


def page(before, runs):
    cells, versions = cells_of(before), dict(re.findall(r"(\S+) (\S+)[,.]", before.rpartition("The compilers:")[2]))
    for result in (result for run in runs for result in run.results):
        workload, precision, backend = map(result.settings.get, ("workload", "precision", "backend"))
        row = f"`{workload}`" + ("" if precision == "fp32" else f" at {precision}")
        row += "".join(
            f", `{key}={value}`" for key, value in result.settings.items() if key.startswith(("mode", "vary."))
        )
        cells[row, f"`{backend}`"] = result.status, None if result.status == "ok" else cause(result)
        versions |= {result.compiler.name: result.compiler.version} if result.compiler else {}
    workloads, backends = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    rows, causes = [["workload", *backends], ["---"] * (len(backends) + 1)], {}
    for workload in workloads:
        rows.append([workload])
        for status, why in (cells.get((workload, backend), ("", None)) for backend in backends):
            rows[-1].append(f"**{status}** ({causes.setdefault(why, len(causes) + 1)})" if why else status)
    parts = [
        "# What runs where",
        INTRODUCTION,
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "\n".join(f"{number}. {why}" for why, number in causes.items()),
        f"The machine: {words.machine(runs[-1].machine)}.",
        f"The compilers: {', '.join(f'{name} {version}' for name, version in versions.items())}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(PAGE.read_text("utf-8"), list(map(jitlap.load_run, sys.argv[1:]))), "utf-8")
