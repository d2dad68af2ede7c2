"""Writes a folder that shows a fault without jitlap, and runs it."""

import contextlib
import pprint
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np

from jitlap.children.child import Allowance, Fault
from jitlap.children.launch import Launcher
from jitlap.host.machine import machine
from jitlap.jobs.reduce.candidates import ACTUAL, Evidence
from jitlap.jobs.reduce.record import Reduced, WrongValue
from jitlap.jobs.reduce.reducer import TRIES
from jitlap.record import secrets
from jitlap.record.case import group
from jitlap.record.result import OutputAccuracy
from jitlap.report import words
from jitlap.report.markdown import code
from jitlap.suite import registry
from jitlap.worker import arrays
from jitlap.worker.backend import TF32
from jitlap.worker.bundle import Bundle
from jitlap.worker.precisions import PRECISIONS
from jitlap.worker.protocol import Lengthy

SCRIPT = "repro.py"

_MARK = "The fault is there:"
_SHOWN = 4
_START_S = 30  # for its imports


def wrong_values(evidence: Evidence) -> list[WrongValue]:
    """The worst few of the first wrong output."""
    if not (entry := next(iter(_wrong_outputs(evidence)), None)):
        return []
    bundle = evidence.bundle
    got, right = (
        _load(bundle.output(folder, 0, entry.name)) for folder in (bundle.folder / ACTUAL, bundle.tensors / "reference")
    )
    if got.shape != right.shape:
        return []
    with np.errstate(invalid="ignore"):
        gaps = np.abs(arrays.widen(got) - arrays.widen(right))
    is_alike = (got == right) | (np.isnan(arrays.widen(got)) & np.isnan(arrays.widen(right)))
    gaps = np.where(is_alike, 0, np.nan_to_num(gaps, nan=np.inf)).reshape(-1)
    places = (np.unravel_index(at, got.shape) for at in np.argsort(-gaps, kind="stable")[:_SHOWN] if gaps[at])
    return [
        WrongValue(index=list(map(int, at)), actual=f"{got[at].item():.7g}", expected=f"{right[at].item():.7g}")
        for at in places
    ]


def write(launcher: Launcher, evidence: Evidence, case: Reduced, export: str | None, home: Path) -> str | None:
    """Gives what the user should know of it. A reproducer that does not show the fault is not kept."""
    for compiling, through_adapter in _ways(launcher, export):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        _write(launcher, evidence, case, compiling, through_adapter, home)
        if _shows_fault(launcher, evidence, home):
            shutil.rmtree(home / "__pycache__", ignore_errors=True)
            return "the reproducer runs through the backend's adapter, so it needs jitlap" if through_adapter else None
    shutil.rmtree(home)
    return "no script by itself showed the fault, so there is no reproducer. The log has what they printed"


def _ways(launcher: Launcher, export: str | None) -> Iterator[tuple[str, bool]]:
    settings = launcher.case.settings
    plugin = registry.backends()[str(settings["backend"])]
    name = registry.declared(plugin.name).reproducer
    if export:
        yield _template(f"export-{export.partition('-')[0]}.txt").render(), False
    elif name and settings.get("device", "cpu") == "cpu":
        yield plugin.read(lambda path, _: (path.parent / name).read_text("utf-8")) or "", False
    module, _, adapter = plugin.target.partition(":")
    options = group(launcher.case.public_settings, "opt")
    setup = settings.get("device", ""), settings["precision"], settings["threads"], options
    if not export:
        yield _template("adapter.txt").render(module=module, adapter=adapter, setup=repr(setup)), True


def _write(
    launcher: Launcher, evidence: Evidence, case: Reduced, compiling: str, through_adapter: bool, home: Path
) -> None:
    bundle, fault, settings = evidence.bundle, evidence.fault, launcher.case.public_settings
    assert fault is not None
    (stage,) = bundle.stages
    inputs = [bundle.input_path(stage, index) for index in range(len(stage.inputs))]
    is_module = (bundle.folder / "piece.py").exists()
    for path in bundle.folder.glob("piece.*"):
        shutil.copy(path, home)
    if through_adapter:
        _copy_bundle(bundle, home / "bundle")
    elif not is_module:
        inputs = [*map(bundle.weight_path, range(len(bundle.weights))), *inputs]
        for pattern in ("onnx/*", "stablehlo*/*.mlirbc", "stablehlo*/export.json"):
            for path in bundle.folder.glob(pattern):
                shutil.copy(path, home)
    for index, path in enumerate(inputs):
        shutil.copy(path, home / f"input_{index}.npy")
    limits = {stage.outputs.index(entry.name): _limits(bundle, entry, fault) for entry in _wrong_outputs(evidence)}
    for index, name in enumerate(stage.outputs):
        np.save(home / f"expected_{index}.npy", _load(bundle.output(bundle.tensors / "reference", 0, name)))
    applied = evidence.compiler.options if evidence.compiler else {}
    hidden = {secret.decode(errors="replace") for secret in launcher.log.secrets}
    variables = {name: str(value) for name, value in group(settings, "env").items() if secrets.HIDDEN not in str(value)}
    script = _template("repro.py.txt").render(
        options=pprint.pformat({name: value for name, value in applied.items() if name != TF32}, width=110),
        limits=limits,
        variables=variables | dict(registry.declared(str(settings["backend"])).fixed_variables),
        compiling=compiling,
        input_count=len(inputs),
        mark=_MARK,
        watches=case.is_flaky or _ends_the_process(fault),
        tries=2 * TRIES if case.is_flaky else 1,
        timeout=f"{float(settings['timeout']):g}",
    )
    (home / SCRIPT).write_text(secrets.scrub(script, hidden), "utf-8")
    compiler, own = evidence.compiler or case.result.compiler, machine()
    versions = [words.compiler(compiler), f"Python {compiler.python}", compiler.c_compiler] if compiler else []
    versions += [f"{own.cpu}, {own.os}", f"{settings.get('device', settings.get('target'))}, {settings['precision']}"]
    (home / "versions.txt").write_text(listed := "\n".join(filter(None, versions)) + "\n", "utf-8")
    who = "The export" if case.blame == "export" else words.compiler(compiler) if compiler else "The compiler"
    does = {"wrong": "gives a wrong result", "timeout": "hangs"}.get(fault.status, "fails")
    issue = _template("ISSUE.md.txt").render(
        title=f"{who} {does} on {' + '.join(dict.fromkeys(op.name for op in case.ops[:4]))}",
        summary=f"This graph of {words.count(len(case.ops), 'op')} shows it" + (" at times." if case.is_flaky else "."),
        fault=str(case.fault).replace("`", "'"),
        case=case,
        code=code,
        precision=bundle.reference.precision,
        versions=listed.strip(),
    )
    (home / "ISSUE.md").write_text(secrets.scrub(issue, hidden), "utf-8")


def _copy_bundle(bundle: Bundle, folder: Path) -> None:
    shutil.copytree(bundle.folder, folder, ignore=shutil.ignore_patterns(ACTUAL, "__pycache__"))
    stored = Bundle.read(folder)
    stored.recipe = replace(stored.recipe, file=Path(str(stored.recipe.file)).name)
    stored.write()


def _wrong_outputs(evidence: Evidence) -> list[OutputAccuracy]:
    is_wrong = evidence.check and evidence.fault and evidence.fault.status == "wrong"
    return (
        [entry for entry in evidence.check.accuracy.outputs if not entry.passed] if evidence.check and is_wrong else []
    )


def _limits(bundle: Bundle, entry: OutputAccuracy, fault: Fault) -> tuple[object, ...]:
    """With the right type too, if the type is what is wrong."""
    plain = bundle.tensors / ("eager" if bundle.reference.has_eager else "reference")
    dtype = arrays.dtype_name(arrays.ArrayFile(bundle.output(plain, 0, entry.name)).dtype)
    ceiling = PRECISIONS[bundle.recipe.precision].limits.ceiling  # an output with a NaN has no limit of its own
    limits = (float(f"{limit or ceiling:.3g}") for limit in (entry.limit, entry.worst_limit))
    return (*limits, *([dtype] if "has type" in fault.message else []))


def _ends_the_process(fault: Fault) -> bool:
    return fault.status in ("timeout", "out_of_memory") or fault.symptom.startswith("exit status")


def _shows_fault(launcher: Launcher, evidence: Evidence, home: Path) -> bool:
    """It must end with 1, and for the same reason."""
    fault, lines = evidence.fault, list[bytes]()
    assert fault is not None
    variables = launcher.environment(launcher.python, int(launcher.case.settings["threads"])).variables
    allowance = Allowance(2 * TRIES * (float(launcher.case.settings["timeout"]) + _START_S))
    with contextlib.suppress(Fault):
        doing = Lengthy("running the reproducer")
        launcher.run([launcher.python, SCRIPT], home, "check", doing, variables, allowance, lines.append)
        return False
    printed = b"".join(lines).decode(errors="replace")
    said = printed.partition(_MARK)[2]
    if fault.status == "wrong":
        return said.startswith(" output")
    if _ends_the_process(fault):
        return said.startswith(" it was not done" if fault.status == "timeout" else " the process ended")
    telling = re.findall(r"[A-Za-z]{4,}", fault.message.rpartition("error: ")[2].partition(" (at ")[0])
    return bool(said) and 2 * sum(word in printed for word in telling) > len(telling)


def _load(path: Path) -> arrays.Array:
    array = arrays.load(path)
    return arrays.widen(array) if array.dtype == arrays.BFLOAT16 else array


def _template(name: str) -> jinja2.Template:
    text = resources.files(__package__).joinpath("templates", name).read_text("utf-8")
    brackets = jinja2.Environment("<%", "%>", "<<", ">>", "<#", "#>", trim_blocks=True, keep_trailing_newline=True)
    return brackets.from_string(text)
