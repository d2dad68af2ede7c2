"""A third party's backend, `-b numpy`. It is right unless an option says otherwise.

opt.pause=SECONDS   each call takes that much longer, all of it in the first kernel
opt.tile=N          another kernel for each MatMul, with the same answers
opt.banner=TEXT     those kernels have this text in them
opt.compiles=S      compiling takes that much longer, unless it finds the file that it leaves in the cache
opt.stalls=SECONDS  each call spends that long in Python, in no kernel
opt.cost=N          it tells of a device on which a call takes N ms and N GB
opt.fault=NAME      one of WRONG spoils the answers, and one of BREAKDOWNS strikes at `opt.when`, which is start,
                    compile (the default) or run. The others are in the code
opt.gate=PATH       each compile writes its process id to PATH.pid, and waits until there is a file PATH.go
opt.log=PATH        each compile adds a line to that file: the options, the folder of compiled code and the process
opt.bakes=INPUT     the first value of that input is used for ever
opt.refuses=STAGE, opt.dies_of=STAGE, opt.skips_a_row_of=STAGE    a fault in one stage, such as one shape of a sweep

Any other option is only recorded, so it makes cases that differ in nothing but their name.
"""

import ctypes
import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import numpy_compiler

import jitlap

IMPORTER = os.getpid()
WRONG = ("scale", "slight", "nan", "shape", "second", "integer", "missing", "half", "late", "fourth")
BREAKDOWNS = ("segfault", "hang", "memory", "exit", "raise", "flood", "family")


class NumPy(jitlap.Backend):
    """Runs ONNX graphs as NumPy calls."""

    graph = "onnx"
    package = "numpy_compiler"
    forks = True

    def start(self):
        self.chosen = numpy_compiler.DEFAULTS | self.options
        self.fault, self.calls, self.calls_at_upload, self.programs = self.chosen.get("fault"), 0, 0, {}
        self.hoard = b"x" * 100_000_000 if self.fault == "hoard" else None
        if path := self.chosen.get("exclusive"):
            try:
                fcntl.flock(os.open(path, os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError("CUDA out of memory") from None
        self.reach("start")

    def reach(self, moment):
        if self.fault in BREAKDOWNS and self.chosen.get("when", "compile") == moment:
            strike(self.fault)

    def compile(self, stage):
        if log := self.chosen.get("log"):
            with open(log, "a") as file:
                process = {"pid": os.getpid(), "importer": IMPORTER, "tmp": tempfile.gettempdir()}
                file.write(json.dumps({"options": self.chosen, "cache": str(self.setup.cache), **process}) + "\n")
        if gate := self.chosen.get("gate"):
            Path(f"{gate}.pid").write_text(str(os.getpid()))
            while not os.path.exists(f"{gate}.go"):
                time.sleep(0.02)
        self.reach("compile")
        if seconds := float(self.chosen.get("compiles", 0)):
            if not (cached := self.setup.cache / stage.name).exists():
                with self.phase("optimising"):
                    time.sleep(seconds)
            elif self.fault == "stale":
                self.fault = "scale"
            cached.touch()
        if self.fault == "renamed":
            numpy_compiler._private()
        if stage.name == self.chosen.get("refuses"):
            raise RuntimeError("no kernel for this shape")
        if stage.name == self.chosen.get("dies_of"):
            os.abort()
        tile = os.getpid() if self.fault == "tunes" else int(self.chosen.get("tile", 0))
        pause, banner = float(self.chosen.get("pause", 0)), self.chosen.get("banner", "")
        program = numpy_compiler.Program(self.graph_path(stage), tile, pause, banner)
        self.programs[stage.name], first = program, {}

        def call(*inputs):
            if (baked := self.chosen.get("bakes")) in stage.inputs:
                index = stage.inputs.index(baked)
                inputs = (*inputs[:index], first.setdefault(index, inputs[index]), *inputs[index + 1 :])
            outputs = program(*inputs)
            if stalls := self.chosen.get("stalls"):
                bookkeeping(float(stalls))
            if stage.name == self.chosen.get("skips_a_row_of"):
                outputs[0][-1] = 0
            return self.spoil(outputs)

        return self.remembering(call) if self.fault in ("by_address", "by_content") else call

    def remembering(self, call):
        """Is right on every input, and takes 2 ms on one that it has not met."""
        known = {}

        def remembered(*inputs):
            key = tuple(id(array) if self.fault == "by_address" else array.tobytes() for array in inputs)
            if key not in known:
                time.sleep(0.002)
                known[key] = inputs, call(*inputs)
            return known[key][1]

        return remembered

    def spoil(self, outputs):
        self.calls += 1
        first = outputs[0]
        if self.calls == 5:
            self.reach("run")
        if self.fault == "drowsy" and self.calls - self.calls_at_upload <= 4:
            time.sleep(0.002)
        elif self.fault == "scale" or (self.fault, self.calls) == ("fourth", 4):
            first *= np.float32(1.002)
        elif self.fault == "slight":
            first *= np.float32(1 + 4e-5)
        elif self.fault == "nan":
            first[(1, 2, 3) if first.ndim == 3 else (0, 0)] = np.nan
        elif self.fault == "shape":
            outputs[0] = first[:1]
        elif self.fault == "second":
            outputs[1][1, 5] += 0.01
        elif self.fault == "integer":
            outputs[2][0, 1] += 1
        elif self.fault == "missing":
            outputs.pop()
        elif self.fault == "half":
            outputs[0] = first.astype(np.float16).astype(np.float32)
        elif self.fault == "late" and self.calls > 3:
            first *= 2
        return outputs

    def wait(self, result):
        if self.fault == "asynchronous":
            time.sleep(0.01)
        elif self.fault == "stall" and self.calls % 20 == 0:
            time.sleep(0.02)

    def upload(self, array):
        self.calls_at_upload = self.calls
        return array

    def download(self, tensor):
        return tensor

    def describe_device(self):
        return jitlap.Device("pretended", is_emulated=True) if "cost" in self.chosen else None

    def device_seconds(self, stage, call):
        return 0.001 * float(self.chosen["cost"]) if "cost" in self.chosen else None

    def device_memory(self):
        return 10**9 * int(self.chosen["cost"]) if "cost" in self.chosen else None

    def autotunes(self):
        return self.fault == "tunes"

    def launches(self, stage, call):
        if self.fault == "unreadable":
            return numpy_compiler._private
        if self.fault == "mute":
            return []
        program = self.programs[stage.name]
        values, launches = program.values(call.inputs), []
        writers = {name: index for index, kernel in enumerate(program.kernels) for name in kernel.outputs}
        for index, kernel in enumerate(program.kernels):
            reads, writes = (", ".join(_type(values[name]) for name in names) for names in kernel[-2:])
            inputs = [writers[name] for name in kernel.inputs if name in writers]
            described = {"language": "python", "inputs": inputs, "shapes": f"{reads} -> {writes}", "key": index}
            launches.append(jitlap.Launch(kernel.name, kernel.source, **described))
        return launches

    def profile(self, stage, call, count):
        if self.fault == "unprofiled":
            return super().profile(stage, call, count)
        program = self.programs[stage.name]
        program.trace = []
        call(count)
        trace, program.trace = program.trace, None
        return [jitlap.Event(index, seconds, start) for index, start, seconds in trace]


def bookkeeping(seconds):
    time.sleep(seconds)


def _type(array):
    return f"{array.dtype.kind}{8 * array.itemsize}[{','.join(map(str, array.shape))}]"


def strike(fault):
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "hang":
        time.sleep(3600)
    elif fault == "memory":
        hoard = []
        for _ in range(100):
            hoard.append(b"x" * 20_000_000)
            time.sleep(0.02)
    elif fault == "exit":
        os._exit(0)
    elif fault == "raise":
        raise ValueError("the compiler gave up")
    elif fault == "flood":
        for stream in (1, 2):
            os.write(stream, b"first words\n" + (b"\xff" + b"x" * 999) * 10_000 + b"\nlast words\n")
    elif fault == "family":
        daemon = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"], start_new_session=True)
        Path("pids.partial").write_text(f"{os.getpid()} {os.getppid()} {daemon.pid}")
        Path("pids.partial").rename("pids")
        time.sleep(3600)
