"""Runs a command case once: its set-up, the command, and the checks on what it printed and wrote."""

import glob
import json
import mmap
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from jitlap.children import environment
from jitlap.children.child import Allowance, Fault
from jitlap.children.launch import Launcher
from jitlap.measure import workload_digest
from jitlap.measure.command import parse_output, slicer
from jitlap.measure.command.output_scanner import Readings
from jitlap.measure.command.parse_output import Formatted
from jitlap.measure.partial_result import PartialResult
from jitlap.measure.timing import ProcessSamples
from jitlap.record import secrets
from jitlap.record.case import Settings, spell
from jitlap.suite import commands, shell_line

_EXPECTATIONS = ("expect", "artifacts", "min.", "max.")
_MOST_IN_MEMORY = 1 << 24


def is_checked(settings: Settings, facts: PartialResult) -> bool:
    return facts.is_validated or any(key.startswith(_EXPECTATIONS) for key in settings)


def measure(launcher: Launcher, allowance: Allowance, facts: PartialResult, keep_in: Path) -> ProcessSamples:
    case = launcher.case
    values = commands.fillers({key: value for key, value in case.settings.items() if key not in case.implied})
    values["python"] = launcher.python
    settings = case.settings | {
        key: shell_line.fill_text(spell(value), values)
        for key, value in case.settings.items()
        if key.startswith(("cwd", "expect", "artifacts", "format_file", "env."))
    }
    launcher = replace(launcher, case=replace(case, settings=settings))
    folder = facts.folder = _folder(launcher)
    facts.workload_digest = workload_digest.of_command(case.public_settings, folder)
    chosen = launcher.environment(launcher.python, int(settings.get("threads", 0)))
    facts.environment, variables = chosen.recorded, chosen.variables
    if "python" in settings or "pip" in settings:
        variables = environment.with_python(variables, launcher.python)

    def run(key: str, phase: str, doing: str, allowance: Allowance, on_line: Callable[[bytes], None]) -> float:
        line, filled = shell_line.fill(_in_tree(str(settings[key]), launcher), values)
        pipefail = ["-o", "pipefail"] if settings.get("pipefail", True) else []
        plain = {name: value for name, value in filled.items() if secrets.scrub(value, chosen.secrets) == value}
        command = launcher.prefixed(["bash", "-e", *pipefail, "-c", line], chosen.plain | plain)
        if report := launcher.slicer_report:
            command = [sys.executable, "-I", "-S", slicer.__file__, str(report.parent), report.name, *command]
        seconds = launcher.run(command, folder, phase, doing, variables | filled, allowance, on_line)
        return float(json.loads(report.read_bytes())["seconds"]) if report else seconds

    before = _matches(settings, folder)
    if "setup" in settings:  # before every run, since the other side of an A/B may have set the folder up its way
        run("setup", "setup", "running the set-up", launcher.allowance(), lambda _: None)
    readings = Readings(settings)
    keeps_output = "format" in settings and "format_file" not in settings
    with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) as output:

        def take(line: bytes) -> None:
            readings.take(line)
            if keeps_output:
                output.write(line)

        launcher.await_copies()
        seconds = run("command", "run", "running the command", allowance, take)
        launcher.await_copies()
        written = {
            name: [p for p, at in now.items() if before[name].get(p) != at]
            for name, now in _matches(settings, folder).items()
        }
        facts.artifacts = _keep([path for paths in written.values() for path in paths], folder, keep_in, launcher)
        formatted = _formatted(settings, output, written)
    facts.is_validated = formatted.is_validated
    metrics = readings.metrics(seconds, formatted.metrics)
    if missing := [name for name, paths in written.items() if not paths]:
        cause = f"it wrote no file {missing[0]} in {folder}"
        raise Fault("failed", cause, "check", "keeping the artifacts", symptom="artifacts")
    return ProcessSamples(metrics, warnings=formatted.warnings)


def _in_tree(line: str, launcher: Launcher) -> str:
    """An absolute path into the repository would be the working tree's on both sides."""
    if (tree := launcher.tree) is None:
        return line
    paths = r"(?<![\w./-])" + re.escape(str(tree.repository)) + r"""(?:/[^\s'\";|&):]*|(?![^\s'\";|&):]))"""
    return re.sub(
        paths, lambda match: str(tree.counterpart(Path(match[0]))) + ("/" if match[0].endswith("/") else ""), line
    )


def _formatted(settings: Settings, output: IO[bytes], written: dict[str, list[Path]]) -> Formatted:
    if "format" not in settings:
        return Formatted()
    if (name := settings.get("format_file")) is None:
        output.seek(0)
        return parse_output.read(settings, "its output", output)
    if len(paths := written[str(name)]) != 1:
        said = f"{len(paths)} files that match" if paths else "no file"
        cause = f"it wrote {said} {name}. Check format_file"
        raise Fault("failed", cause, "check", "reading the command's results", symptom="format_file")
    with paths[0].open("rb") as file:
        return parse_output.read(settings, paths[0].name, file)


def _folder(launcher: Launcher) -> Path:
    folder = launcher.folder / os.path.expanduser(str(launcher.case.settings.get("cwd", "")))
    if launcher.tree and not folder.resolve().is_relative_to(launcher.tree.root):  # an absolute path
        folder = launcher.tree.counterpart(folder)
    if not folder.is_dir():
        raise Fault("failed", f"there is no folder {folder}. Correct cwd", "setup", symptom="cwd")
    return folder


def _matches(settings: Settings, folder: Path) -> dict[str, dict[Path, int]]:
    """The files that each pattern matches, and when they last changed. One left by an earlier run does not count."""
    return {
        name: {
            path: path.stat().st_ctime_ns
            for match in {name, *glob.glob(name, root_dir=folder, recursive=True)}
            for path in [folder / match, *((folder / match).rglob("*") if (folder / match).is_dir() else ())]
            if path.is_file()
        }
        for key in ("artifacts", "format_file")
        for name in str(settings.get(key, "")).splitlines()
    }


def _keep(files: list[Path], folder: Path, keep_in: Path, launcher: Launcher) -> list[Path]:
    kept, hidden = [], launcher.log.secrets
    for file in sorted({Path(os.path.abspath(file)) for file in files}):
        base = Path(os.path.abspath(folder))
        name = str(file.relative_to(base if file.is_relative_to(base) else file.anchor))
        target = keep_in / secrets.scrub(name, map(os.fsdecode, hidden))
        target.parent.mkdir(parents=True, exist_ok=True)
        kept.append(Path(shutil.copyfile(file, target)))
        _hide(target, hidden)
    return kept


def _hide(path: Path, hidden: Sequence[bytes]) -> None:
    """In place and at the same length, so that a binary file stays whole."""
    if hidden and path.stat().st_size:
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            for secret in hidden:
                at = 0
                while (at := data.find(secret, at)) >= 0:
                    data[at : at + len(secret)] = b"*" * len(secret)
                    at += len(secret)
