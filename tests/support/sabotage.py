"""A third party's backend: ONNX Runtime, with a chosen fault in its answers."""

import os
import shutil
import time

import numpy as np
import onnxruntime

import jitlap


def install(user):
    """Returns the variables under which jitlap finds this backend."""
    user.write("site/sabotage-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sabotage\nVersion: 1\n")
    user.write("site/sabotage-1.dist-info/entry_points.txt", "[jitlap.backends]\nsabotage = sabotage:Sabotage\n")
    shutil.copy(__file__, user.folder / "site")
    return {"PYTHONPATH": str(user.folder / "site")}


class Sabotage(jitlap.Backend):
    """Gives wrong answers on request."""

    graph = "onnx"
    package = "onnxruntime"

    def start(self):
        self.fault, self.calls = self.options.get("fault"), 0
        self.hoard = b"x" * 100_000_000 if self.fault == "hoard" else None

    def autotunes(self):
        return self.fault == "tunes"

    def compile(self, stage):
        with open("caches.txt", "a") as file:
            print(self.fault, self.setup.cache, file=file)
        if stage.name == self.options.get("refuses"):
            raise RuntimeError("no kernel for this shape")
        if stage.name == self.options.get("dies_of"):
            os.abort()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # others would only spin
        session = onnxruntime.InferenceSession(self.graph_path(stage), options)
        names = [value.name for value in session.get_inputs()]

        first = {}

        def call(*inputs):
            if (baked := self.options.get("bakes")) in stage.inputs:
                index = stage.inputs.index(baked)
                inputs = (*inputs[:index], first.setdefault(index, inputs[index]), *inputs[index + 1 :])
            outputs = session.run(None, dict(zip(names, inputs, strict=True)))
            if stage.name == self.options.get("skips_a_row_of"):
                outputs[0][-1] = 0
            if stage.state and self.fault in ("timid", "replays", "tires"):
                return self.mistrain(inputs, outputs, stage)
            return self.spoil(outputs)

        return self.remembering(call) if self.fault in ("by_address", "by_content") else call

    def remembering(self, call):
        """Is right on every input, and takes 2 ms on one that it has not met."""
        known = {}

        def remembered(*inputs):
            key = tuple(id(one) if self.fault == "by_address" else one.tobytes() for one in inputs)
            if key not in known:
                time.sleep(0.002)
                known[key] = inputs, call(*inputs)
            return known[key][1]

        return remembered

    def mistrain(self, inputs, outputs, stage):
        """Leaves the loss right."""
        self.calls += 1
        is_due = self.calls >= {"timid": 1, "replays": 3, "tires": 6}[self.fault]
        share = 0.99 if self.fault == "timid" else 0
        for index, name in enumerate(stage.outputs):
            if is_due and name.startswith("weights."):
                before = inputs[stage.inputs.index(name)]
                outputs[index] = before + np.float32(share) * (outputs[index] - before)
        return outputs

    def spoil(self, outputs):
        self.calls += 1
        first = outputs[0]
        time.sleep(self.options.get("pause", 0))
        if self.fault == "drowsy" and self.calls - self.calls_at_upload <= 4:
            time.sleep(0.002)
        if self.fault == "scale" or (self.fault, self.calls) == ("fourth", 4):
            first *= np.float32(1.002)
        elif self.fault == "slight":
            first *= np.float32(1 + 4e-5)
        elif self.fault == "nan":
            first[1, 2, 3] = np.nan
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
        elif self.fault == "forgets":  # a language model's cache
            outputs[3:] = map(np.zeros_like, outputs[3:])
        elif self.fault == "late" and self.calls > 3:
            first *= 2
        return outputs

    def wait(self, result):
        if self.fault == "asynchronous":
            time.sleep(0.01)
        elif self.fault == "stall" and self.calls % 20 == 0:
            time.sleep(0.02)

    def launches(self, stage, call):
        bound = os.getpid() if self.fault == "tunes" else self.options.get("bound", 8)
        text = f"void loop() {{\n  for (int i = 0; i < {bound}; i++) {self.options.get('body', 'step')}(i);\n}}"
        return [] if self.fault == "mute" else [jitlap.Launch("loop", text, language="c", key=0)]

    def profile(self, stage, call, count):
        if "bakes" not in self.options:
            return super().profile(stage, call, count)
        call(count)
        return [jitlap.Event(0, 1e-6) for _ in range(count)]

    def upload(self, array):
        self.calls_at_upload = self.calls
        return array

    def download(self, tensor):
        return tensor
