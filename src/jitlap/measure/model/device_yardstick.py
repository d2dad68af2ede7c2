"""Eager's error on the case's GPU, for outputs that miss the limits which follow from its error on the CPU.

GPU kernels add in other orders and approximate more functions. But eager's own can be faulty too, so they count only
where they are within the limit that holds with no yardstick at all.
"""

import contextlib
import shutil
from pathlib import Path

from jitlap.analysis.correctness.outputs import judge_output
from jitlap.children.child import Fault
from jitlap.children.launch import Launcher
from jitlap.measure.model.bundles import Bundles
from jitlap.measure.model.checks import Check
from jitlap.record.case import BASELINE
from jitlap.suite import registry
from jitlap.worker.bundle import TORCH, Bundle, output_path
from jitlap.worker.precisions import PRECISIONS

NOTE = "its limits follow from eager's error on this GPU, which is larger than on the CPU"


def may_excuse(check: Check, bundle: Bundle, launcher: Launcher) -> bool:
    """A builder runs on this machine, which need not be that of a pack's or a launcher's GPU."""
    case, errors = launcher.case, [entry.error for entry in check.accuracy.outputs if not entry.passed]
    return (
        case.device_kind in set(registry.declared(BASELINE).devices) - {"cpu"}
        and not (launcher.packed or "launcher" in case.settings or case.tolerance is not None)
        and (bundle.framework, bundle.recipe.file_kind, bundle.reference.has_eager) == (TORCH, None, True)
        and bool(errors)
        and all(error and error < PRECISIONS[bundle.rule].limits.useless for error in errors)
    )


def measure(source: Bundles, launcher: Launcher, bundle: Bundle, holds: contextlib.ExitStack) -> Path | None:
    """A folder like the bundle's `eager`, with the GPU's outputs where they err more. None if they do so nowhere."""
    made, folder = (scratch := source.scratch(holds)) / "device", scratch / "yardstick"
    try:
        with source.builder(launcher, bundle.recipe, TORCH) as (builder, _):
            device = str(launcher.case.settings["device"])
            counts = builder.evaluate(str(bundle.folder), "module", bundle.is_held_out, str(made), device)
    except Fault as fault:
        launcher.log.say(f"the limits stay those of the CPU, since eager does not run on the device: {fault.message}")
        return None
    farther, blind = [], PRECISIONS[bundle.rule].limits.blind
    for call, count in enumerate(counts):
        for index, name in enumerate(bundle.stage_of(call).outputs[:count]):
            if bundle.checks(call, name):
                own = judge_output(bundle, path := output_path(made, call, index), call, index, blind)
                if not own.problem and (own.error or 0) > (own.eager_error or 0):
                    farther.append(path)
    if not farther:
        return None
    shutil.copytree(bundle.eager, folder)
    for path in farther:
        path.replace(folder / path.name)
    return folder
