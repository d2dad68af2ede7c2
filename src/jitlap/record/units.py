"""Times and sizes as people write them. Records hold only seconds and bytes."""

from jitlap.text import figures
from jitlap.text.figures import Figure

_SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")],
    **{
        unit: [(1000**power, prefix + unit) for power, prefix in enumerate(["", *"kMGT"])]
        for unit in ("B", "B/s", "FLOP/s", "FLOP")
    },
}
_LONGEST = 30


def parse_bytes(text: str) -> int:
    if not (size := _read(text, "B")) or size.value < 0:
        raise ValueError(f"{text!r} is not a size. Write one such as 500MB or 20GB")
    return int(size.value)


def parse_seconds(text: str) -> float:
    if not (time := _read(text, "s")) or time.value <= 0:
        raise ValueError(f"{text!r} is not a time above zero. Write seconds, or one such as 500ms or 10m")
    return time.value


def parse_age(text: str) -> float:
    """Beyond which things are deleted, so a unit that may be mistaken is refused."""
    if (age := _read(text, "s")) and (not age.unit or ":" in text or text.strip().lower().endswith("m")):
        raise ValueError(f"{text!r} has no clear unit. Write one such as 90d, 12w, 6h or 30min")
    return parse_seconds(text)


def parse_quota(text: str) -> int:
    """Likewise."""
    if (quota := _read(text, "B")) and not quota.unit:
        raise ValueError(f"{text!r} has no unit. Write a size such as 500MB or 50GB")
    return parse_bytes(text)


def parse_share(text: str) -> float:
    """A bare number below 0.5 is a fraction. A larger one is more likely a percentage, so it needs its sign."""
    if not (share := _read(text, "%")) or share.value <= 0 or (not share.unit and share.value >= 0.5):
        raise ValueError(f"{text!r} is not a percentage above zero. Write one such as 2% or 0.5%")
    return share.value / (100 if share.unit else 1)


def _read(text: str, stored: str) -> Figure | None:
    try:
        figure = figures.parse(text, stored)
    except ValueError:
        return None
    return figure if len(text) <= _LONGEST else None


def format_seconds(seconds: float) -> str:
    return _scaled(seconds, _SCALES["s"])


def format_bytes(count: float) -> str:
    return _scaled(count, _SCALES["B"])


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The multiple of the unit in which figures of about this size read best, and its name."""
    return _fitting(abs(value), scales_of(unit))


def scales_of(unit: str) -> list[tuple[float, str]]:
    return _SCALES.get(unit, [(1, unit)])


def format_value(value: float, unit: str) -> str:
    if value > 0 and unit in _SCALES:
        return _scaled(value, _SCALES[unit])
    if unit == "tokens/s":
        return f"{float(f'{value:.3g}'):g} {unit}"
    return f"{value:.6g}{unit if unit in ('', '%') else f' {unit}'}"


def _scaled(value: float, units: list[tuple[float, str]]) -> str:
    """Three significant digits in the largest unit that leaves at least 1."""
    value = float(f"{value:.3g}")
    size, unit = _fitting(value, units)
    scaled = round(value / size, 6)
    return f"{scaled:.{0 if scaled >= 100 or unit.startswith(('B', 'FLOP')) else 1 if scaled >= 10 else 2}f} {unit}"


def _fitting(value: float, units: list[tuple[float, str]]) -> tuple[float, str]:
    return max((unit for unit in units if unit[0] <= value), default=units[0])
