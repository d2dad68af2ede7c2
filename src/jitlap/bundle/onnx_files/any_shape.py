"""The one graph of an ONNX file for all the shapes of a `vary`."""

import onnx

from jitlap.worker.bundle import Bundle


def add(bundle: Bundle) -> None:
    """Opens again each axis of an input or an output whose length differs among the stages' graphs."""
    models = [onnx.load(bundle.graph_path("onnx", stage), load_external_data=False) for stage in bundle.stages]
    names: dict[tuple[int, ...], str] = {}
    for values in zip(*([*model.graph.input, *model.graph.output] for model in models), strict=True):
        for axes in zip(*(value.type.tensor_type.shape.dim for value in values), strict=False):
            if len(set(lengths := tuple(axis.dim_value for axis in axes))) > 1:
                axes[0].dim_param = names.setdefault(lengths, f"length{len(names)}")
    path = bundle.declare_dynamic(bundle.folder / "onnx", "onnx", [stage.name for stage in bundle.stages])
    path.write_bytes(models[0].SerializeToString())
