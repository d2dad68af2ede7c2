"""Holds the check of gradients to honest compilers and to planted faults, over seeds.

The model has ReLU, max pooling, batch norm and dropout. A fault moves each element of one gradient by ±1%.
"""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

from quantised_rule import results, share

import sabotage  # isort: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=20)
seeds = ",".join(map(str, range(parser.parse_args().seeds)))
cases = (["trainable.py:convnet"], "--set", "mode=train", "--set", f"param.seed={seeds}", "--set", "param.batch=16")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    shutil.copy(Path(sabotage.__file__).parents[1] / "models" / "trainable.py", folder)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    variables = sabotage.install(SimpleNamespace(write=write, folder=Path(folder)))
    honest = results(*cases, "-b", "eager,onnxruntime,openvino,jax", **variables)
    judged = [own for result in honest if result["accuracy"] for own in result["accuracy"]["outputs"] if own["limit"]]
    faults = ("-b", "sabotage", "--set", "opt.fault=noise", "--set", "opt.skews=grad.stem.0.weight,grad.rest.0.bias")
    print(
        f"honest: {share(honest, 'ok')} ok, at most {max(own['error'] / own['limit'] for own in judged):.2f} of a limit"
    )
    print(f"the widest limit: {max(own['limit'] for own in judged):.1e}")
    print(f"faults: {share(results(*cases, *faults, **variables), 'wrong')} wrong")
