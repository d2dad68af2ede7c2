"""Says which kernel of the base became which of the head, in about linear time. docs/kernels.md has an outline.

Equal texts pair first, and then cosmetically equal ones. The rest are paired by the runs of tokens that they share,
their names and shapes, and their layers and neighbours in the graph. A runtime's ops pair only within a kind of work,
such as products, so a `MatMul` finds the `Gemm` of its layer. Each kernel is scored against only a few candidates.
"""

import bisect
import functools
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from jitlap.analysis.kernels.kernel_text import Text
from jitlap.record.kernels import Capture, Kernel

_ALIKE = 0.55  # the least likeness of a pair
_NAME, _SHAPES, _PLACE, _ORDER = 0.4, 0.25, 0.6, 0.1  # what each adds to the likeness of the texts, which is up to 1
_LAYER = 1  # for ops of one family in one layer
_COMMON = 32  # a feature that more kernels have points to none of them
_RAREST = 24
_CANDIDATES = 8
_PASSES = 4
_OP = re.compile(r"[A-Za-z.]+")  # the name of a runtime's op. A generated kernel's has digits or underscores
_FAMILIES = {
    "attention": "attention",
    "product": "matmul|gemm|fullyconnected|linear|einsum|mm$",
    "convolution": "conv(?!ert)",
    "normalisation": "norm|mvn|rms",
    "pooling": "pool",
    "move": "reshape|flatten|squeeze|transpose|reorder|view|permute",
    "elementwise": "^(add|sub|mul|div|neg|sin|cos|exp$|sqrt|eltwise|subgraph)|elu|silu|swish|sigmoid|tanh|erf",
}


@dataclass(frozen=True)
class Pair:
    """The kernels of each side by index. Several on one side differ only cosmetically."""

    base: list[int]
    head: list[int]
    is_edited: bool = True


@dataclass
class _Unpaired:
    """A kernel that has no equal on the other side."""

    indices: list[int]
    kernel: Kernel
    order: float
    phrases: set[int]
    place: set[Hashable] = field(default_factory=set)
    layers: set[str] = field(default_factory=set)

    @property
    def features(self) -> Iterable[Hashable]:
        return [self.kernel.name, self.kernel.shapes, *self.place, *self.phrases]


class Reader:
    """Reads each kernel's text once, and only if it is asked for."""

    def __init__(self) -> None:
        self._texts: dict[int, Text] = {}

    def __call__(self, kernel: Kernel) -> Text:
        if id(kernel) not in self._texts:
            self._texts[id(kernel)] = Text(kernel.text, kernel.language, kernel.name)
        return self._texts[id(kernel)]


def pair_up(base: Capture, head: Capture, read: Reader) -> list[Pair]:
    """Every kernel of both sides is in exactly one pair. One that was added or removed has an empty side."""
    sides = base, head
    exact = _grouped(sides, [range(len(side.kernels)) for side in sides], lambda kernel: kernel.text)
    settled, rest = list[Pair](), list[Pair]()
    for pair in exact:
        is_same = pair.base and pair.head and launches(base, pair.base) == launches(head, pair.head)
        (settled if is_same else rest).append(pair)
    left = [sorted(i for pair in rest for i in pair.base), sorted(i for pair in rest for i in pair.head)]
    alike = _grouped(sides, left, lambda kernel: read(kernel).fingerprint)
    settled += [pair for pair in alike if pair.base and pair.head]
    base_left = _unpaired(base, read, [pair.base for pair in alike if not pair.head], [pair.base for pair in settled])
    head_left = _unpaired(head, read, [pair.head for pair in alike if not pair.base], [pair.head for pair in settled])
    for _ in range(_PASSES):
        if not (matches := _best_pairs(base_left, head_left)):
            break
        settled += [Pair(base_left[a].indices, head_left[b].indices) for a, b in matches.items()]
        taken = set(matches.values())
        base_left = [kernel for index, kernel in enumerate(base_left) if index not in matches]
        head_left = [kernel for index, kernel in enumerate(head_left) if index not in taken]
    return [
        *settled,
        *(Pair(kernel.indices, []) for kernel in base_left),
        *(Pair([], kernel.indices) for kernel in head_left),
    ]


def launches(capture: Capture, indices: list[int]) -> int:
    return sum(capture.kernels[index].launches for index in indices)


def _grouped(
    sides: tuple[Capture, Capture], chosen: Iterable[Iterable[int]], key: Callable[[Kernel], Hashable]
) -> list[Pair]:
    groups: dict[Hashable, Pair] = defaultdict(lambda: Pair([], [], is_edited=False))
    for is_head, (side, indices) in enumerate(zip(sides, chosen, strict=True)):
        for index in indices:
            kernel = side.kernels[index]
            pair = groups[kernel.kind, key(kernel)]
            (pair.head if is_head else pair.base).append(index)
    return list(groups.values())


def _unpaired(capture: Capture, read: Reader, groups: list[list[int]], settled: list[list[int]]) -> list[_Unpaired]:
    """A neighbour is known by its pair if it has one, and by its shapes."""
    kernels = capture.kernels
    unpaired = [_Unpaired(g, kernels[g[0]], g[0] / len(kernels), read(kernels[g[0]]).phrases()) for g in groups]
    by_index = {index: kernel for kernel in unpaired for index in kernel.indices}
    anchors: dict[int | None, int] = {index: number for number, group in enumerate(settled) for index in group}
    for node in capture.nodes:
        if node.kernel in by_index and node.layer:
            by_index[node.kernel].place.add(("in", node.layer))
            by_index[node.kernel].layers.add(node.layer)
        for source in (capture.nodes[index] for index in node.inputs):
            for way, own, other in (("after", node, source), ("before", source, node)):
                if own.kernel in by_index:
                    by_index[own.kernel].place.add((way, anchors.get(other.kernel, other.shapes)))
    return unpaired


def _best_pairs(base: list[_Unpaired], head: list[_Unpaired]) -> dict[int, int]:
    """Only a few candidates are scored: those that share a kernel's rarest features, and those nearest in order."""
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, kernel in enumerate(head):
        for feature in kernel.features:
            holders[feature].append(index)
    rare = {feature: indices for feature, indices in holders.items() if len(indices) <= _COMMON}
    orders = [kernel.order for kernel in head]
    scored = []
    for a, kernel in enumerate(base):
        shared = heapq.nsmallest(
            _RAREST, filter(None, map(rare.get, kernel.features)), key=lambda some: (len(some), some)
        )
        votes = Counter(index for some in shared for index in some)
        near = bisect.bisect(orders, kernel.order)
        for b in {*dict(votes.most_common(_CANDIDATES)), *range(max(near - 2, 0), min(near + 2, len(head)))}:
            if (likeness := _likeness(kernel, head[b])) >= _ALIKE:
                scored.append((_ORDER * abs(kernel.order - head[b].order) - likeness, a, b))
    matches: dict[int, int] = {}
    taken = set()
    for _, a, b in sorted(scored):
        if a not in matches and b not in taken:
            matches[a] = b
            taken.add(b)
    return matches


def _likeness(base: _Unpaired, head: _Unpaired) -> float:
    first, second = base.kernel, head.kernel
    families = _family(first.name), _family(second.name)
    if all(families) and families[0] != families[1] and not _FAMILIES.keys().isdisjoint(families):
        return 0
    return (
        _overlap(base.phrases, head.phrases)
        + (_LAYER if families[0] and families[0] == families[1] and not base.layers.isdisjoint(head.layers) else 0)
        + (_NAME if first.name == second.name else 0)
        + (_SHAPES if first.shapes is not None and first.shapes == second.shapes else 0)
        + _PLACE * _overlap(base.place, head.place)
    )


@functools.lru_cache(maxsize=1024)
def _family(name: str) -> str | None:
    """The kind of work that a runtime's op does. Its text is mostly shapes, which unlike ops can share."""
    if not _OP.fullmatch(name):
        return None
    op = name.removesuffix(".default").rpartition(".")[2].lower().removeprefix("fused")
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, op)), op)


def _overlap(first: set[int] | set[Hashable], second: set[int] | set[Hashable]) -> float:
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if shared else 0
