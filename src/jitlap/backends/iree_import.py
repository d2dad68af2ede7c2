"""iree-import-onnx, but writing bytecode: printing BERT's weights as text takes longer than compiling them.

    python iree_import.py GRAPH OUTPUT < the parameter key of each weight that stays outside the module, in JSON

It runs in a process of its own, to keep the importer's copies of the weights out of the worker's peak memory.
"""

import json
import os
import sys
from typing import Any

SCOPE = "model"


def main(graph: str, output: str, keys: dict[str, str]) -> None:
    import onnx
    from iree.compiler.extras.onnx_importer import ModelInfo, NodeImporter
    from iree.compiler.ir import Context

    model = onnx.load(graph, format="protobuf", load_external_data=False)
    if any(opset.domain in ("", "ai.onnx") and opset.version < 17 for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, 17)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for tensor in model.graph.initializer:
        if tensor.name in keys:
            tensor.data_location = onnx.TensorProto.DEFAULT
    onnx.load_external_data_for_model(model, os.path.dirname(graph))
    model.graph.name = "main"
    info = ModelInfo(model)
    module = info.create_module(context=Context()).operation
    _load_from_parameters(NodeImporter, module, keys)
    NodeImporter.define_function(info.main_graph, module).import_all()
    with open(output, "wb") as file:
        module.write_bytecode(file)


def _load_from_parameters(importer_type: Any, module: Any, keys: dict[str, str]) -> None:
    """IREE's own importer of parameters picks them by size, and names them anew for each graph."""
    from iree.compiler import ir
    from iree.compiler.dialects import util

    inline = importer_type.import_initializer

    def import_initializer(importer: Any, tensor: Any, *more: Any) -> Any:
        if tensor.name not in keys:
            return inline(importer, tensor, *more)
        with module.context, ir.Location.name(tensor.name):
            kind = ir.RankedTensorType.get(tuple(tensor.dims), importer._cc.tensor_element_type(tensor.data_type))
            value = ir.Attribute.parse(f'#flow.parameter.named<"{SCOPE}"::"{keys[tensor.name]}"> : {kind}')
            name = f"weight_{len(importer._nv_map)}"
            with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
                util.GlobalOp(name, kind, sym_visibility="private", initial_value=value)
            with ir.InsertionPoint(importer._b):
                loaded, typed = util.GlobalLoadOp(kind, name).result, importer._cc.tensor_proto_to_type(tensor)
                converted = ir.Operation.create("torch_c.from_builtin_tensor", results=[typed], operands=[loaded])
        importer._nv_map[tensor.name] = converted.result
        return converted.result

    importer_type.import_initializer = import_initializer


if __name__ == "__main__":
    del sys.path[0]  # this folder has an iree.py of its own
    main(sys.argv[1], sys.argv[2], json.load(sys.stdin))
