"""Runs the commands in docs/performance.md, and puts what each prints in the block that it heads."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jitlap.host.machine import machine
from jitlap.report import words

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"
BLOCK = re.compile(r"^<!-- bench (\S+) -->\n```console\n\$ (.*)\n(?s:.*?)^```$", re.M)


def measured(name, command):
    hardware, start = words.machine(machine()), time.monotonic()
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "benchmarks").symlink_to(ROOT / "benchmarks")
        printed = subprocess.check_output(command, shell=True, cwd=scratch, env=variables, text=True)
    lines = [line.rstrip() for line in printed.splitlines() if line != hardware]
    took = f"# {hardware}. It took {words.duration(time.monotonic() - start)}"
    return "\n".join([f"<!-- bench {name} -->", "```console", f"$ {command}", took, *lines, "```"])


def main():
    commands = dict(BLOCK.findall(PAGE.read_text("utf-8")))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(commands)}")
    if unknown := set(names := parser.parse_args().names or list(commands)) - set(commands):
        parser.error(f"there is no section {min(unknown)}")
    for name in names:
        print(block := measured(name, commands[name]), flush=True)
        page = PAGE.read_text("utf-8")
        (old,) = (match for match in BLOCK.finditer(page) if match[1] == name)
        PAGE.write_text(page[: old.start()] + block + page[old.end() :], "utf-8")


if __name__ == "__main__":
    main()
