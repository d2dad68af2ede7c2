"""Times and sizes as people write them. Records hold only seconds and bytes."""

import re

_BYTES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")],
    **{
        unit: [(1000**power, prefix + unit) for power, prefix in enumerate(["", *"kMGT"])]
        for unit in ("B", "B/s", "FLOP/s", "FLOP")
    },
}
_NUMBER = r"(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)\s*"


def parse_bytes(text: str) -> int:
    match = re.fullmatch(_NUMBER + r"([kmgt]i?|)b?", text.strip().lower())
    if not match or len(text) > 30:
        raise ValueError(f"{text!r} is not a size. Write one such as 500MB or 20GB")
    return int(float(match[1]) * _BYTES[match[2]])


def parse_seconds(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"(ms|s|min|m|h|d|w|)", text.strip().lower())
    if not match or len(text) > 30 or not float(match[1]) > 0:
        raise ValueError(f"{text!r} is not a time above zero. Write seconds, or one such as 500ms or 10m")
    return float(match[1]) * _SECONDS[match[2]]


def parse_age(text: str) -> float:
    """Beyond which things are deleted, so a unit that may be mistaken is refused."""
    if re.fullmatch(_NUMBER + "m?", text.strip().lower()):
        raise ValueError(f"{text!r} has no clear unit. Write one such as 90d, 12w, 6h or 30min")
    return parse_seconds(text)


def parse_quota(text: str) -> int:
    """Likewise."""
    if re.fullmatch(_NUMBER, text.strip().lower()):
        raise ValueError(f"{text!r} has no unit. Write a size such as 500MB or 50GB")
    return parse_bytes(text)


def format_seconds(seconds: float) -> str:
    return _scaled(seconds, _SCALES["s"])


def format_bytes(count: float) -> str:
    return _scaled(count, _SCALES["B"])


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The multiple of the unit in which figures of about this size read best, and its name."""
    return _fitting(abs(value), _SCALES.get(unit, [(1, unit)]))


def format_value(value: float, unit: str) -> str:
    if value > 0 and unit in _SCALES:
        return _scaled(value, _SCALES[unit])
    if unit == "tokens/s":
        return f"{float(f'{value:.3g}'):g} {unit}"
    return f"{value:.6g}{unit if unit in ('', '%') else f' {unit}'}"


def parse_share(text: str) -> float:
    """A bare number below 0.5 is a fraction. A larger one is more likely a percentage, so it needs its sign."""
    match = re.fullmatch(_NUMBER + "(%?)", text.strip())
    if not match or len(text) > 30 or not float(match[1]) > 0 or (not match[2] and float(match[1]) >= 0.5):
        raise ValueError(f"{text!r} is not a percentage above zero. Write one such as 2% or 0.5%")
    return float(match[1]) / (100 if match[2] else 1)


def _scaled(value: float, units: list[tuple[float, str]]) -> str:
    """Three significant digits in the largest unit that leaves at least 1."""
    value = float(f"{value:.3g}")
    size, unit = _fitting(value, units)
    scaled = round(value / size, 6)
    return f"{scaled:.{0 if scaled >= 100 or unit.startswith(('B', 'FLOP')) else 1 if scaled >= 10 else 2}f} {unit}"


def _fitting(value: float, units: list[tuple[float, str]]) -> tuple[float, str]:
    return max((unit for unit in units if unit[0] <= value), default=units[0])
