"""Makes the stored bundles again, with the real builder. It needs the extra `onnxruntime`.

python tests/support/numpy_site/make_bundles.py
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import onnx
import stored_bundles

import jitlap
from jitlap.worker.bundle import Bundle

SUPPORT = Path(__file__).resolve().parents[1]
MODELS = SUPPORT.parent / "models"
WORKLOADS = [
    ("dense.onnx", {}),
    ("dense.onnx", {"param.batch": [1, 2, 3, 4]}),
    ("zoo.py:mlp,zoo.py:mixed,zoo.py:recurrent", {}),
    ("gemm_sweep", {"param.m": "3..4", "param.n": "3..4", "param.k": "3..4"}),
]


def store(folder):
    """Leaves out all that names a path of this machine."""
    target = stored_bundles.path_of(Bundle.read(folder).recipe)
    with zipfile.ZipFile(target, "w") as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            if path.name in ("fingerprints.json", "lock", "hub-models.json"):
                continue
            content = path.read_bytes()
            if path.name == "bundle.json":
                content = json.dumps(json.loads(content) | {"recipe": None})
            elif path.suffix == ".onnx":
                model = onnx.load_from_string(content)
                graph = model.graph
                for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
                    part.ClearField("metadata_props")
                content = model.SerializeToString()
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(folder))), content, zipfile.ZIP_DEFLATED)


def main():
    sys.path.append(str(SUPPORT))
    import onnx_files

    onnx_files.dense(SUPPORT / "numpy_site" / "dense.onnx", width=16)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["JITLAP_CACHE"] = f"{scratch}/cache"
        shutil.copy(MODELS / "zoo.py", scratch)
        shutil.copy(SUPPORT / "numpy_site" / "dense.onnx", scratch)
        for workloads, settings in WORKLOADS:
            run = jitlap.run(workloads=workloads.split(","), backends="onnxruntime", settings=settings, budget=0.01)
            for result in run.results:
                assert result.status == "ok", result.reason
                store(Path("cache/bundles", result.bundle))


if __name__ == "__main__":
    main()
