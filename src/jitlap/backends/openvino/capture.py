"""OpenVINO's runtime graph. It tells each op's implementation, and the model that was read has the rest."""

import math
from collections.abc import Sequence
from typing import Any

from jitlap.backends.common.onnx_file import Graph, Layers
from jitlap.worker.kernels import SMALL, Event, Flow, Launch, signature, tensor

_NO_WORK = ("Parameter", "Constant", "Result")


def launches(model: Any, compiled: Any, graph: Graph) -> list[Launch]:
    """An op's key is its name. Ops on constants alone ran once, when the model was compiled.

    The runtime graph has no constants, no bodies of loops, and no wiring inside a fused op. So that no change is lost,
    the outputs' detail is the whole `graph` that the model was read from.
    """
    originals = {op.get_friendly_name(): op for op in model.get_ordered_ops() if op.get_type_name() not in _NO_WORK}
    layers, flow, returned = Layers(graph), Flow(), []
    inputs = [op.get_friendly_name() for op in model.get_parameters()]
    outputs_at = {op.get_friendly_name(): index for index, op in enumerate(model.get_results())}
    runtime_ops = [(op, {key: value.astype(str) for key, value in op.get_rt_info().items()}) for op in _ops(compiled)]
    results: dict[tuple[str, int], str] = {}
    for op, info in sorted(runtime_ops, key=lambda pair: int(pair[1]["execOrder"])):
        name, kind = op.get_friendly_name(), info["layerType"]
        sources = [(port.get_node().get_friendly_name(), port.get_index()) for port in op.input_values()]
        outputs = [tensor(port.element_type.get_type_name(), port.partial_shape) for port in op.outputs()]
        results |= {(name, index): described for index, described in enumerate(outputs)}
        if kind == "Input" and name in inputs:
            flow.add(Launch(f"input {inputs.index(name)}", kind="input", shapes=outputs[0]), [], [name])
        elif kind == "Output":
            returned.append((outputs_at.get(name, 0), sources[0][0]))
        elif any(source in flow for source, _ in sources):
            fused = [
                original
                for original in dict.fromkeys(info["originalLayersNames"].split(","))
                if _find(originals, original)
            ]
            lines = [
                f"{kind} as {info['primitiveType']}",
                *(
                    f"  in {results.get(source, '?')}{f', result {source[1]}' if source[1] else ''}"
                    for source in sources
                ),
                *(f"  does {_described(_find(originals, original))}" for original in fused),
                f"  out {', '.join(outputs)} laid out {info['outputLayouts']}",
            ]
            shapes = signature((results.get(source, "?") for source in sources), outputs)
            launch = Launch(kind, "\n".join(lines), shapes=shapes, layer=layers.of(kind, name, *fused), key=name)
            flow.add(launch, [source for source, _ in sources], [name])
    return flow.returning((source for _, source in sorted(returned)), "\n".join(graph.canonical()))


def count(compiled: Any) -> int:
    """Of the ops that an input reaches."""
    reached, count = set(), 0
    for op in _ops(compiled):
        kind = op.get_rt_info()["layerType"].astype(str)
        if kind == "Input" or any(port.get_node().get_friendly_name() in reached for port in op.input_values()):
            reached.add(op.get_friendly_name())
            count += kind not in ("Input", "Output")
    return count


class Counters:
    """OpenVINO tells only each op's mean over all calls so far, in whole microseconds, and no start."""

    def __init__(self, compiled: Any, inputs: Sequence[Any]) -> None:
        self._request, self._inputs, self._calls = compiled.create_infer_request(), list(inputs), 0
        self._cold = self._infer(1)

    def events(self, count: int) -> list[Event]:
        """With the first call, which is slow, left out of the means."""
        means = {
            name: max(mean * self._calls - self._cold.get(name, 0), 0) / (self._calls - 1)
            for name, mean in self._infer(count).items()
        }
        return [Event(name, mean) for _ in range(count) for name, mean in means.items()]

    def _infer(self, count: int) -> dict[str, float]:
        for _ in range(count):
            self._request.infer(self._inputs, share_inputs=True, share_outputs=True)
        self._calls += count
        counters = self._request.profiling_info
        return {
            counter.node_name: counter.real_time.total_seconds()
            for counter in counters
            if counter.status.name == "EXECUTED"
        }


def _ops(compiled: Any) -> Any:
    return compiled.get_runtime_model().get_ordered_ops()


def _find(originals: dict[str, Any], name: str) -> Any:
    """An op that gives an output gets `.0` after its name."""
    return originals.get(name) or originals.get(name.removesuffix(".0").removesuffix(".0"))


def _described(op: Any) -> str:
    sources = [port.get_node() for port in op.input_values()]
    arguments = [_constant(source) if source.get_type_name() == "Constant" else "_" for source in sources]
    attributes = {key: value for key, value in op.get_attributes().items() if " at 0x" not in str(value)}
    arguments += [f"{key}={value}" for key, value in sorted(attributes.items())]
    return f"{op.get_type_name()}({', '.join(arguments)})"


def _constant(op: Any) -> str:
    return f"{_type(op)} {{{', '.join(map(str, op.data.flatten()))}}}" if _is_small(op) else f"weight {_type(op)}"


def _type(op: Any) -> str:
    return tensor(op.get_element_type().get_type_name(), op.shape)


def _is_small(constant: Any) -> bool:
    return bool(math.prod(constant.shape) <= SMALL)
