"""A third party's backend: ONNX Runtime, with a chosen fault in its answers."""

import time

import numpy as np
import onnxruntime

import jitlap


class Sabotage(jitlap.Backend):
    """Gives wrong answers on request."""

    graph = "onnx"
    package = "onnxruntime"

    def start(self):
        self.fault, self.calls = self.options.get("fault"), 0

    def compile(self, stage):
        session = onnxruntime.InferenceSession(self.graph_path(stage))
        names = [value.name for value in session.get_inputs()]
        return lambda *inputs: self.spoil(session.run(None, dict(zip(names, inputs, strict=True))))

    def spoil(self, outputs):
        self.calls += 1
        first = outputs[0]
        if self.fault == "scale":
            first *= np.float32(1.002)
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
        elif self.fault == "late" and self.calls > 3:
            first *= 2
        return outputs

    def wait(self, result):
        if self.fault == "asynchronous":
            time.sleep(0.01)

    def upload(self, array):
        return array

    def download(self, tensor):
        return tensor
