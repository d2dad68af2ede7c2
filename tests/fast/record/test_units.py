"""Flags, settings and bounds all read a number with a unit in the same way."""

import pytest

from jitlap.record import units
from jitlap.text import figures

TIMES = {"50us": 5e-5, "50 µs": 5e-5, "500ms": 0.5, "2s": 2, "2 seconds": 2, "10m": 600, "10min": 600, "1 minute": 60}
TIMES |= {
    "1.5h": 5400,
    "90d": 7_776_000,
    "2w": 1_209_600,
    ".5s": 0.5,
    "5.s": 5,
    "1e3ms": 1,
    "1m05.2s": 65.2,
    "1:30": 90,
}
SIZES = {"500MB": 5e8, "20 gb": 2e10, "2G": 2e9, "10M": 1e7, "2Gi": 2**31, "1.5KiB": 1536, "1,000 bytes": 1000, "0B": 0}


@pytest.mark.parametrize(
    ("read", "unit", "text", "value"),
    [
        *((units.parse_seconds, "s", *pair) for pair in TIMES.items()),
        *((units.parse_bytes, "B", *pair) for pair in SIZES.items()),
    ],
)
def test_a_flag_and_a_bound_take_the_same_texts(read, unit, text, value):
    bound = figures.parse(text)
    assert (read(text), bound.value, bound.unit) == (pytest.approx(value), pytest.approx(value), unit)


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (units.parse_seconds, " 10M ", 600),
        (units.parse_seconds, "2.", 2),
        (units.parse_bytes, "10m", 1e7),
        (units.parse_bytes, "512", 512),
        (units.parse_share, "2 %", 0.02),
        (units.parse_share, "0.02", 0.02),
        (units.parse_age, "30min", 1800),
        (units.parse_quota, "50G", 5e10),
    ],
)
def test_what_is_asked_for_settles_a_bare_number_or_letter(read, text, value):
    assert read(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("read", "texts", "complaint"),
    [
        (
            units.parse_seconds,
            ["", "s", "0", "-1s", "nan", "inf", "1e999", "2GB", "5%", "1h30m", "1h 30m", "3 x"],
            "time",
        ),
        (units.parse_seconds, ["1m5s later", "1:30h", "1.2.3", "5s/", "2s/GB x", "9" * 40], "time"),
        (units.parse_bytes, ["-1GB", "2s", "1GB/s", "1:30", "2 GB each", "2d"], "size"),
        (units.parse_share, ["5", "0%", "2ms"], "percentage"),
        (units.parse_age, ["2", "3m", "3 M", "1:30"], "no clear unit"),
        (units.parse_quota, ["50"], "no unit"),
    ],
)
def test_anything_else_is_refused(read, texts, complaint):
    for text in texts:
        with pytest.raises(ValueError, match=complaint):
            read(text)


def test_a_letter_after_a_printed_number_is_no_unit():
    assert [(figure.value, figure.unit) for figure in figures.find(figures.pattern("has {}"), "has 5M params")] == [
        (5, "")
    ]
