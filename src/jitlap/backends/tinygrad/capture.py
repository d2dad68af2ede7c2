"""The calls in one of tinygrad's linear programs, as launches."""

import contextlib
import importlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

from jitlap.backends.common.script_hook import Keep
from jitlap.worker.kernels import Event, Launch, signature, tensor

REALIZE = "tinygrad.engine.realize"

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_TYPES = {"float": "f32", "half": "f16", "__bf16": "bf16", "double": "f64", "int": "i32", "long": "i64"}


def calls(linear: Any) -> Iterator[Any]:
    """With those that the JIT has batched into graphs."""
    for call in linear.src:
        body = call.src[0]
        if body.op.name == "CUSTOM_FUNCTION" and body.arg == "graph":
            yield from calls(body.src[0])
        else:
            yield call


def launches(linear: Any, wired: bool = True) -> list[Launch]:
    """A kernel's key is its program's."""
    realize = importlib.import_module(REALIZE)
    listed: list[Launch] = []
    writes: dict[object, list[tuple[range, int]]] = defaultdict(list)
    for call in calls(linear):
        if call.src[0].op.name not in ("PROGRAM", "COPY"):
            continue
        arguments, (outs, ins) = realize.get_call_arg_uops(call), realize.get_call_outs_ins(call)
        launch = _launch(call.src[0], [arguments[i] for i in ins], [arguments[i] for i in outs])
        for home, span in (_place(arguments[i]) for i in ins if wired):
            if home.op.name == "PARAM" and not writes[home]:
                writes[home].append((range(1 << 62), len(listed)))
                listed.append(Launch(f"input {getattr(home.arg, 'slot', home.arg)}", kind="input", shapes=_type(home)))
            earlier = reversed(writes[home])
            launch.inputs += next(
                ([at] for written, at in earlier if written.start < span.stop and span.start < written.stop), []
            )
        for home, span in (_place(arguments[i]) for i in outs if wired):
            writes[home].append((span, len(listed)))
        listed.append(launch)
    return listed


def _place(argument: Any) -> tuple[Any, range]:
    """The memory planner lays many buffers into one, so a buffer is a range of bytes in its home."""
    home = argument
    while home.op.name not in ("BUFFER", "PARAM") and home.src:
        home = home.src[0]
    if home.op.name == "PARAM":
        return home, range(1 << 62)
    buffer = argument.buffer
    return home, range(buffer.offset, buffer.offset + buffer.nbytes)


def _launch(program: Any, ins: list[Any], outs: list[Any]) -> Launch:
    shapes = signature(map(_type, ins), map(_type, outs))
    if program.op.name == "COPY":
        return Launch("copy", f"copy {shapes}", "library", shapes=shapes)
    source = next(part.arg for part in program.src if part.op.name == "SOURCE")
    uops = next((part.src for part in program.src if part.op.name == "LINEAR"), ())
    return kernel(program.arg, source, uops, shapes, program.key, program.src[0].arg.estimates)


def kernel(info: Any, source: str, uops: Any, shapes: str, key: Hashable, estimates: Any) -> Launch:
    if is_emulated := not re.search(r"\s", source):  # the emulator's source is a pickle in base64
        source = _listing(uops)
    # 0.13 tells kernels of one name apart by a count, which depends on the order in which they were made.
    name = re.sub(r"(?<=[\dEr])n\d+$", "", info.function_name)
    sizes = [",".join(map(_spelled, size or ())) for size in (info.global_size, info.local_size)]
    text = f"launch(global: {sizes[0]}; local: {sizes[1]})\n{source.strip().replace(info.function_name, name)}"
    work = getattr(estimates, "ops", None)
    return Launch(
        name,
        _COLOURS.sub("", text),
        language="ir" if is_emulated else _language(source),
        shapes=shapes,
        key=key,
        work=work if isinstance(work, int) else None,
    )


def _listing(uops: Any) -> str:
    names = {uop: f"%{index}" for index, uop in enumerate(uops)}
    return "\n".join(
        f"{name} = {uop.op.name} {uop.dtype.name} ({', '.join(names.get(source, '_') for source in uop.src)})"
        + ("" if uop.arg is None else f" {uop.arg}")
        for uop, name in names.items()
        if uop.op.name != "SINK"
    )


def _language(source: str) -> str:
    """In assembly, a register that may be renamed looks like one that may not."""
    if re.search(r"^define ", source, re.MULTILINE):
        return "ir"
    return "c" if "void " in source and not source.startswith(".version") else "plain"


def _spelled(size: Any) -> str:
    return str(size.render() if hasattr(size, "render") else size)


def _type(argument: Any) -> str:
    return buffer_type(argument.dtype, math.prod(argument.max_shape))


def buffer_type(dtype: Any, size: int) -> str:
    return tensor(_TYPES.get(dtype.name, dtype.name), [size])


def watcher(realize: Any, on_linear: Callable[[Any], None]) -> Callable[..., Any]:
    """A stand-in for `compile_linear` that shows each result, but not the candidates that BEAM compiles meanwhile."""
    original, depth = realize.compile_linear, 0

    def compile_linear(*arguments: Any, **keywords: Any) -> Any:
        nonlocal depth
        depth += 1
        try:
            linear = original(*arguments, **keywords)
        finally:
            depth -= 1
        if not depth:
            on_linear(linear)
        return linear

    return compile_linear


@contextlib.contextmanager
def timing(captured: Any, device: str | None = None) -> Iterator[list[Event]]:
    """Meanwhile, a JIT launches its kernels one by one and waits for each. With `device`, only its own count."""
    realize = importlib.import_module(REALIZE)
    runtimes, events = realize.runtime_cache, []
    for call in calls(captured.linear) if captured else ():  # a kernel that ran only in a GPU's graph may have none
        if call.src[0].op.name == "PROGRAM":
            for name in [place] if isinstance(place := call.src[1].device, str) else place:
                realize.get_runtime(name, call.src[0])

    def timed(key: Any, runtime: Any) -> Callable[..., Any]:
        def launch(*arguments: Any, **keywords: Any) -> Any:
            start = perf_counter()
            seconds = runtime(*arguments, **keywords | {"wait": True})
            events.append(Event(key, perf_counter() - start if seconds is None else seconds, start))
            return seconds

        return launch

    with contextlib.ExitStack() as patches:
        watched = {key: timed(key[0], runtime) for key, runtime in runtimes.items() if device in (None, key[1])}
        patches.enter_context(mock.patch.dict(runtimes, watched))
        if captured:
            flat = captured.linear.replace(src=tuple(calls(captured.linear)))
            patches.enter_context(mock.patch.object(captured, "linear", flat))
        yield events


def hook_script(realize: Any, keep: Keep, folder: Path) -> None:
    if "CACHEDB" not in os.environ:  # the usual cache would remember BEAM's picks
        helpers: Any = importlib.import_module("tinygrad.helpers")
        helpers.CACHEDB = os.environ["CACHEDB"] = str(folder / "tinygrad.db")

    def autotunes() -> bool:
        return bool(realize.BEAM.value) or os.environ.get("JITBEAM", "0") != "0"

    def kernels(linear: Any) -> Any:
        """Without copies, which loading data and printing results make too."""
        own = [launch for launch in launches(linear, wired=False) if launch.kind == "kernel"]
        return sorted(own, key=lambda launch: launch.text)

    realize.compile_linear = watcher(realize, lambda linear: keep(lambda: kernels(linear), autotunes))
