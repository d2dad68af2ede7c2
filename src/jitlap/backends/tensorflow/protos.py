"""Reads what TensorFlow tells only as protocol buffers: its profile, and the large constants of its HLO."""

from jitlap.backends.common.onnx_file import digest
from jitlap.worker.kernels import Event


def events(profile: bytes, on_gpu: bool = False) -> list[Event]:
    """A GPU's are all that ran on its streams, since the host's only time the launches."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    lines = [(plane, line) for plane in xplane_pb2.XSpace.FromString(profile).planes for line in plane.lines]
    timed = []
    for thread, (plane, line) in enumerate(lines):
        if on_gpu and not (plane.name.startswith("/device:GPU:") and line.name.startswith("Stream")):
            continue
        for event in line.events:
            name = plane.event_metadata[event.metadata_id].name
            op = next((stat for stat in event.stats if plane.stat_metadata[stat.metadata_id].name == "hlo_op"), None)
            if op is not None and on_gpu:  # there an event has its kernel's name
                name = op.str_value or plane.stat_metadata[op.ref_value].name
            if op is not None or on_gpu:
                start = line.timestamp_ns / 1e9 + event.offset_ps / 1e12
                timed.append(Event(name, event.duration_ps / 1e12, start, thread))
    return sorted(timed, key=lambda event: event.start or 0)


def constants(module: bytes) -> dict[str, str]:
    """A digest of each, by the name that it has in the text."""
    from tensorflow.compiler.xla.service import hlo_pb2

    computations = hlo_pb2.HloModuleProto.FromString(module).computations
    literals = (
        instruction
        for computation in computations
        for instruction in computation.instructions
        if instruction.opcode == "constant"
    )
    return {f"%{instruction.name}": digest(instruction.literal.SerializeToString()) for instruction in literals}
