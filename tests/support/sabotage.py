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
            if (skewed := self.options.get("skews")) in stage.outputs:
                gradient = outputs[stage.outputs.index(skewed)]
                noise = np.random.default_rng(0).choice([-1, 1], gradient.shape) if self.fault == "noise" else 1
                gradient *= np.float32(1 + 0.01 * noise)
            if stage.state and self.fault in ("timid", "replays", "tires"):
                return self.mistrain(inputs, outputs, stage)
            return self.spoil(outputs)

        return call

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
        if self.fault == "scale" or (self.fault, self.calls) == ("fourth", 4):
            first *= np.float32(1.002)
        elif self.fault == "slight":
            first *= np.float32(1 + 4e-5)
        elif self.fault == "forgets":  # a language model's cache
            outputs[3:] = map(np.zeros_like, outputs[3:])
        return outputs

    def wait(self, result):
        if self.fault == "stall" and self.calls % 20 == 0:
            time.sleep(0.02)

    def upload(self, array):
        return array

    def download(self, tensor):
        return tensor
