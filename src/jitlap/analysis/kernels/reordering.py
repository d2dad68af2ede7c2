"""Tells when two kernels have the same statements in another order, which none of them depends on.

Each value gets a number that stands for how it was computed. Only a line that defines one variable can move, and only
within its block. One that may read memory cannot pass any other kind of line. Whatever is in doubt stays in place.
"""

import itertools
import re
from collections import Counter
from collections.abc import Hashable

from jitlap.analysis.kernels.kernel_text import Text

_CONTROL = {"{", "}", "for", "if", "else", "while", "def", "br", "goto", "return", "case"}
_EFFECTS = re.compile(r"atomic|volatile|cmpxchg|rand|alloc|asm|\+\+|--|[-+*/%&|^]=|call (?!.*@ llvm)")
_WRITTEN_IN_PASSING = {"&", "++", "--"}


def is_reordering(base: Text, head: Text) -> bool:
    if Counter(base.shapes()) != Counter(head.shapes()):
        return False
    numbers: dict[Hashable, int] = {}
    return _values(base, numbers) == _values(head, numbers)


def _values(text: Text, numbers: dict[Hashable, int]) -> set[int]:
    names, values, seen = text.names, dict[str, Hashable](), Counter[Hashable]()
    block = effect = -1

    def number(key: Hashable) -> int:
        seen[key] += 1  # two arrays that are declared alike are still two
        return numbers.setdefault((key, seen[key]), len(numbers))

    for tokens in text.statements():
        used = [token for token in tokens if token in names]
        fresh = list(dict.fromkeys(name for name in used if name not in values))
        spelt = tuple(("new", fresh.index(token)) if token in fresh else values.get(token, token) for token in tokens)
        if _only_defines(tokens, fresh):
            values[fresh[0]] = number((spelt, block, effect if _may_read(tokens) else None))
            continue
        effect = number((spelt, effect))
        is_control = not _CONTROL.isdisjoint(tokens) or tokens[-1] == ":"
        is_assignment = tokens.count("=") == 1 and _WRITTEN_IN_PASSING.isdisjoint(tokens) and tokens[-1] == ";"
        written = used[:1] + fresh if is_assignment and tokens.count(";") == 1 and not is_control else used
        values |= {name: (effect, place) for place, name in enumerate(written)}
        block = effect if is_control else block
    return {numbers[key, count] for key, total in seen.items() for count in range(1, total + 1)}


def _only_defines(tokens: list[str], fresh: list[str]) -> bool:
    if len(fresh) != 1 or not _CONTROL.isdisjoint(tokens) or tokens.count("=") > 1 or ";" in tokens[:-1]:
        return False
    after = tokens[tokens.index(fresh[0]) + 1 :]
    return after[:1] in (["="], [";"], ["["]) and not _EFFECTS.search(" ".join(tokens))


def _may_read(tokens: list[str]) -> bool:
    """Through a pointer, an index or a call."""
    right = tokens[tokens.index("=") :] if "=" in tokens else []
    return any(
        token in ("[", "->", "load", "call")
        or (token == "*" and not (before[-1].isalnum() or before == "]"))
        or (token == "(" and (before.isidentifier() or before == ">"))
        for before, token in itertools.pairwise(right)
    )
