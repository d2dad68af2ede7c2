"""Which way a metric is better, as far as its unit and its name tell."""

import re
from typing import Literal

Better = Literal["lower", "higher"]

_HIGHER = re.compile(r"acc(uracy|$|_)|throughput|speed|score|flops|bandwidth|per_s|/s(ec)?$|[ftq]ps|rate$|top_?[15]")
_LOWER = re.compile(r"err|loss|miss|fail|drop|inacc")


def better(name: str, unit: str) -> Better | None:
    if unit in ("s", "B") or _LOWER.search(name.lower()):
        return "lower"
    return "higher" if unit.endswith("/s") or _HIGHER.search(name.lower()) else None
