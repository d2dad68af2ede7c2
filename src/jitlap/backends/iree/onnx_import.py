"""iree-import-onnx, but writing bytecode: printing BERT's weights as text takes longer than compiling them.

    python onnx_import.py GRAPH OUTPUT

It runs in a process of its own, to keep the importer's copies of the weights out of the worker's peak memory.
"""

import os
import sys


def main(graph: str, output: str) -> None:
    import onnx
    from iree.compiler.extras.onnx_importer import ModelInfo, NodeImporter
    from iree.compiler.ir import Context

    model = onnx.load(graph, format="protobuf", load_external_data=False)
    if any(opset.domain in ("", "ai.onnx") and opset.version < 17 for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, 17)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    onnx.load_external_data_for_model(model, os.path.dirname(graph))
    model.graph.name = "main"
    info = ModelInfo(model)
    module = info.create_module(context=Context()).operation
    NodeImporter.define_function(info.main_graph, module).import_all()
    with open(output, "wb") as file:
        module.write_bytecode(file)


if __name__ == "__main__":
    del sys.path[0]  # this folder has an iree.py of its own
    main(*sys.argv[1:])
