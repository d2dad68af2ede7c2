"""How what two sides generated differs."""

from collections import Counter
from collections.abc import Mapping

from jitlap.analysis.kernels.kernel_pairs import Pair, Reader, launches, pair_up
from jitlap.analysis.kernels.kernel_text import Text, hunks
from jitlap.analysis.kernels.reordering import is_reordering
from jitlap.record.kernels import Capture, Explanation, Kernel, KernelChange
from jitlap.worker.kernels import UNKNOWN

Seconds = Mapping[int, float]
"""By the kernel's index, its time in one call of the model."""

_WIRING = "wiring-and-constants"


def difference(base: Capture, head: Capture, times: tuple[Seconds, Seconds] | None = None) -> Explanation:
    """Changes are ranked by the time that they gained or lost. With no `times`, by their work and then their size."""
    read = Reader()
    explanation, pairs = Explanation(verdict="same"), pair_up(base, head, read)
    weighed: list[tuple[tuple[float, ...], KernelChange]] = []
    unchanged = [0.0, 0.0]
    for pair in pairs:
        before, after = ([side.kernels[i] for i in own] for side, own in ((base, pair.base), (head, pair.head)))
        seconds = [sum(side.get(i, 0) for i in own) for side, own in zip(times or ({}, {}), _sides(pair), strict=True)]
        if not pair.is_edited and launches(base, pair.base) == launches(head, pair.head):
            texts = {kernel.text for kernel in before}
            same = [kernel.text in texts for kernel in after]
            explanation.same += sum(same)
            explanation.cosmetic += len(same) - sum(same)
            unchanged = [total + own for total, own in zip(unchanged, seconds, strict=True)]
            continue
        change = _change(before, after, pair.is_edited, read)
        if times:
            change.base_seconds, change.head_seconds = seconds
        counts = change.base_launches, change.head_launches
        affected = max(counts) if pair.is_edited else abs(counts[0] - counts[1])
        work = max(kernel.work for kernel in [*before, *after])
        size = affected * change.diff.count("\n")
        weighed.append(((abs(seconds[1] - seconds[0]), not change.reordered, affected * work, size), change))
    if not weighed and (rewiring := _rewiring(base, head, pairs)):
        weighed.append(((), rewiring))
    for rank, (_, change) in enumerate(sorted(weighed, key=lambda entry: entry[0], reverse=True), 1):
        change.rank, explanation.verdict = rank, "changed"
        if change.base is None:
            explanation.added.append(change)
        elif change.head is None:
            explanation.removed.append(change)
        else:
            explanation.changed.append(change)
    unknown = [kernel.name for side in (base, head) for kernel in side.kernels if kernel.kind == UNKNOWN]
    if unknown and explanation.verdict == "same":
        explanation.verdict, explanation.reason = "unsure", f"jitlap cannot see the code that {unknown[0]} launches"
    if times:
        explanation.base_unchanged_seconds, explanation.head_unchanged_seconds = unchanged
    return explanation


def excuse(explanation: Explanation, side: str) -> None:
    """Blames nothing, since that side also differs from itself."""
    explanation.unstable, explanation.changed, explanation.added, explanation.removed = explanation.changes, [], [], []
    explanation.verdict = "unsure"
    explanation.reason = (
        f"the compiler autotunes, and two compiles of the {side} differ from each other, "
        "so these differences may be luck. Turn autotuning off to compare kernels"
    )


def _sides(pair: Pair) -> tuple[list[int], list[int]]:
    return pair.base, pair.head


def _change(before: list[Kernel], after: list[Kernel], is_edited: bool, read: Reader) -> KernelChange:
    shown = (after or before)[0]
    names = [side[0].name if side else None for side in (before, after)]
    counts = [sum(kernel.launches for kernel in side) for side in (before, after)]
    lines, is_edit = _heading(*names), bool(is_edited and before and after)
    if before and after:
        if counts[0] != counts[1]:
            lines += ["@@ launches @@", f"-launches: {counts[0]}", f"+launches: {counts[1]}"]
        if is_edited:
            lines += hunks(read(before[0]), read(after[0]))
    else:
        body = shown.text.split("\n")
        lines.append(f"@@ -0,0 +1,{len(body)} @@" if after else f"@@ -1,{len(body)} +0,0 @@")
        lines += [f"{'+' if after else '-'}{line}" for line in body]
    return KernelChange(
        base=names[0],
        head=names[1],
        kind=shown.kind,
        layer=shown.layer,
        base_launches=counts[0],
        head_launches=counts[1],
        diff="\n".join(lines) + "\n",
        reordered=is_edit and counts[0] == counts[1] and is_reordering(read(before[0]), read(after[0])),
        kernels={side: own[0] for side, own in (("base", before), ("head", after)) if own},
    )


def _heading(base: str | None, head: str | None) -> list[str]:
    return [f"--- base/{base}" if base else "--- /dev/null", f"+++ head/{head}" if head else "+++ /dev/null"]


def _rewiring(base: Capture, head: Capture, pairs: list[Pair]) -> KernelChange | None:
    """The same kernels can feed each other in another way, as when `a - b` becomes `b - a`, or get other constants."""
    if not (base.nodes and head.nodes):
        return None
    known: dict[tuple[object, ...], int] = {}
    values = []
    for is_head, side in enumerate((base, head)):
        pair_of = {index: number for number, pair in enumerate(pairs) for index in _sides(pair)[is_head]}
        numbers: list[int] = []
        for node in side.nodes:  # equal numbers are equal computations, in whatever order they are launched
            what = node.name if node.kernel is None else pair_of[node.kernel]
            numbers.append(
                known.setdefault((node.stage, what, node.detail, *(numbers[i] for i in node.inputs)), len(known))
            )
        values.append(Counter(numbers))
    if values[0] == values[1]:
        return None
    diff = "\n".join([*_heading(_WIRING, _WIRING), *hunks(_listing(base), _listing(head)), ""])
    return KernelChange(base=_WIRING, head=_WIRING, kind="wiring", base_launches=0, head_launches=0, diff=diff)


def _listing(capture: Capture) -> Text:
    lines = []
    for index, node in enumerate(capture.nodes):
        lines += [f"%{index} = {node.call}", *(f"  {line}" for line in node.detail.splitlines())]
    return Text("\n".join(lines), "ir")
