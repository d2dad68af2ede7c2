"""A captured graph as text, for compilers that print none of their own."""

from jitlap.record.kernels import Capture


def listing(capture: Capture) -> str:
    """Each launch, and then each kernel."""
    lines, stage = [], None
    for index, node in enumerate(capture.nodes):
        if node.stage != stage:
            lines.append(f"stage {(stage := node.stage)}:")
        remarks = [None if node.kernel is None else f"kernel {node.kernel}", node.shapes, node.layer]
        lines.append(f"%{index} = {node.call}  // {'; '.join(filter(None, remarks))}")
    for index, kernel in enumerate(capture.kernels):
        lines += ["", f"// kernel {index}: {kernel.name}", kernel.text]
    return "\n".join(lines) + "\n"
