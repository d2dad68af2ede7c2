"""Reads numbers with units: those that users write, and by patterns such as `took {} ms` those that programs print."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from jitlap.text.streams import ESCAPES

_NUMBER = (
    r"(?<![\d.])(?<!\d,)"
    # The hours and minutes of 1m05.2s or 1:05.2, as the time command prints them.
    r"(?P<clock>(?:\d+[hm]){1,2}(?=[\d.]+s\b)|(?:\d+:){1,2}(?=[0-5]\d(?:\.\d+)?(?![\d.:]|\s*[mµun]?s\b)))?"
    r"(?P<number>(?:(?<!\w)[-+])?"
    r"(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+[.,]\d+|\.?\d+)(?:[eE][-+]?\d{1,3})?(?!\.?\d)"
    r"|(?<![a-zA-Z])(?i:nan|inf)(?![a-zA-Z])))"
)
_UNIT = re.compile(r"\s*(%|[^\W\d_]+(?:/[^\W\d_]+)?)(?!\w|[:=]\s*\S)")
_BITS_OR_BYTES = re.compile(r"[kKMGT]b/s")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY = {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_TIMES = {
    **dict.fromkeys(["ns", "nsec", "nanoseconds"], 1e-9),
    **dict.fromkeys(["us", "µs", "\u03bcs", "usec", "microseconds"], 1e-6),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
}
# Letters that are units in what a user writes, but not in a program's output. By the unit in which they are stored.
_SHORT: dict[str, Mapping[str, float]] = {"s": {"m": 60, "d": 86_400, "w": 604_800}, "B": _PREFIXES | _BINARY}
_SIZES = {f"{prefix}b": scale for prefix, scale in (_PREFIXES | _BINARY).items()} | {"bytes": 1}
_FLOPS = {f"{prefix}flop{end}": scale for prefix, scale in _PREFIXES.items() for end in ("s", "/s", "s/s")}
_OPERATIONS = {f"{prefix}flop": scale for prefix, scale in _PREFIXES.items()}
_SPELT = {"percent": "%", "byte": "B", "kilobytes": "kB", "megabytes": "MB", "gigabytes": "GB", "minute": "min"}
_SPELT |= {f"{prefix}second": f"{prefix}seconds" for prefix in ("nano", "micro", "milli")}


@dataclass(frozen=True)
class Figure:
    """`printed` times `scale` is the value in `unit`, and `step` is one unit of its last digit."""

    printed: float
    step: float
    scale: float
    unit: str

    @property
    def value(self) -> float:
        return self.printed * self.scale


def pattern(text: str) -> re.Pattern[str]:
    """`{}` is the number and `{*}` any text. Spaces match any spaces, and all else only itself."""
    if text.count("{}") != 1:
        raise ValueError("but a pattern has one {} where the number stands. Write it as in: ran model in {} ms")
    special = {"{}": rf"\s*{_NUMBER}\s*", "{*}": ".{0,500}?"}
    parts = re.split(r"(\{\}|\{\*\})", re.sub(r"\s*\{\}\s*", "{}", text.strip()).removeprefix("{*}"))
    expression = "".join(special.get(part) or r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in parts)
    return re.compile(expression.removeprefix(r"\s*"))


def plain(line: bytes) -> str:
    return ESCAPES.sub("", line.decode(errors="replace"))


def find(compiled: re.Pattern[str], line: str) -> list[Figure]:
    return [_figure(match) for match in compiled.finditer(line)]


def parse(text: str, stored: str | None = None) -> Figure:
    """A number with an optional unit, such as `97.3`, `50 ms` or `2G`.

    With `stored`, its unit must be one that is stored as that, and nothing may follow. This also settles whether `m`
    is minutes or megabytes, which otherwise goes by its case.
    """
    text = re.sub(r"^(\d+)\.(?!\d)", r"\1", text.strip())
    if match := re.match(_NUMBER, text):
        figure, word = _figure(match), text[match.end() :].strip()
        short = stored or ("s" if word in _SHORT["s"] else "B")
        if word and word.lower() in _SHORT.get(short, ()):
            figure = Figure(figure.printed, figure.step, _SHORT[short][word.lower()], short)
        elif not match["clock"] and _UNIT.fullmatch(word) and (spelt := known_unit(word)):
            figure = Figure(figure.printed, figure.step, *spelt)
        elif stored and word != ("s" if match["clock"] and word else ""):
            figure = Figure(figure.printed, figure.step, 1, "")
        fits = (figure.unit or not word) and (not stored or figure.unit in ("", stored))
        if fits and math.isfinite(figure.value):
            return figure
    raise ValueError("but it takes a number with an optional unit, such as 97.3 or 50ms")


def unit(text: str) -> tuple[float, str]:
    """The scale of a unit such as `ms`, and the unit in which it is stored."""
    if (known := known_unit(text)) is None:
        raise ValueError("but it takes a unit of time or size, a rate or %, such as ms, MiB or GFLOPS")
    return known


def known_unit(text: str) -> tuple[float, str] | None:
    """For a unit that stands by itself, and so may be spelt out."""
    word = re.sub(r"\s*/\s*|[ _]per[ _]", "/", text.strip())
    word = _SPELT.get(word.lower(), word)
    if _BITS_OR_BYTES.fullmatch(word):
        return None
    if word.lower() in _OPERATIONS:
        return _OPERATIONS[word.lower()], "FLOP"
    if word.lower().partition("/")[0] in _SIZES and word.lower().partition("/")[2] not in ("", "op", "iter", *_TIMES):
        return None  # such as B/token
    return known if (known := _unit(word))[1] else None


def _figure(match: re.Match[str]) -> Figure:
    digits = match["number"]
    number = Decimal(digits.replace(",", "" if _THOUSANDS.fullmatch(digits) else "."))
    exponent = number.as_tuple().exponent
    step = float(f"1e{exponent}") if number.is_finite() else 0
    if clock := match["clock"]:
        parts = re.findall(r"(\d+)(.)", clock)[::-1]
        seconds = sum(
            float(count) * (3600 if index or mark == "h" else 60) for index, (count, mark) in enumerate(parts)
        )
        return Figure(seconds + float(number), step, 1, "s")
    word = _UNIT.match(match.string, match.end("number"))
    return Figure(float(number), step, *_unit(word[1] if word else ""))


def _unit(word: str) -> tuple[float, str]:
    above, _, below = word.lower().partition("/")
    if _BITS_OR_BYTES.fullmatch(word):  # kept as it was printed
        return 1, word
    if word.lower() in _FLOPS:
        return _FLOPS[word.lower()], "FLOP/s"
    if above in _TIMES:  # such as ms, or ms/token
        return _TIMES[above], "s"
    if below in _TIMES:
        return (_SIZES[above] / _TIMES[below], "B/s") if above in _SIZES else (1 / _TIMES[below], f"{above}/s")
    if above in _SIZES:
        return _SIZES[above], "B"
    return 1, {"%": "%", "fps": "frames/s", "qps": "queries/s", "hz": "1/s"}.get(above, "")
