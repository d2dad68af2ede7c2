"""Times as people and programs write them. One with no zone is in UTC."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

Order = Literal["dmy", "mdy"]

_NUMERIC = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d\d)(?!\d)")
_SHORT = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_SPREADSHEET_START = datetime(1899, 12, 30, tzinfo=UTC)
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}  # CST, IST and BST are several
_YEARS = range(1980, 2200)
_LONGEST = 100


def order_of(texts: Collection[str]) -> Order | None:
    """That which a date such as 13/04/2026 shows for its whole column."""
    orders = {
        _own_order(match) for text in texts if (match := _NUMERIC.search(text)) and not _may_start_with_year(text)
    }
    return next(iter(known)) if len(known := orders - {None}) == 1 else None


def parse(text: str, order: Order | None = None) -> datetime:
    """The ValueError goes on from "the time is TEXT, "."""
    text = " ".join(text.split())
    try:
        moment = _parse(text, order)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except _Unclear:
        raise
    except (ValueError, ArithmeticError, OSError):
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise ValueError("which is not a date. Write it as 2026-03-04 or 2026-03-04T15:30:00Z")
    return moment


class _Unclear(ValueError):
    pass


def _parse(text: str, order: Order | None) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SPREADSHEET_START + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"(\d{9,10}|\d{12,13})([.,]\d+)?", text) and not text.startswith("20"):
        number = float(text.replace(",", "."))
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > _LONGEST:
            raise
    if _SHORT.match(text) and order is None:
        raise _Unclear("which may have the year first or last. Write it as 2026-03-04, or give --date-order")
    if (match := _NUMERIC.search(text)) and not _starts_with_year(text):
        order = _own_order(match) or order or ("dmy" if match[2] == "." else None)
        if order is None and int(match[1]) != int(match[3]):
            raise _Unclear("which may have the day or the month first. Give --date-order dmy or --date-order mdy")
    else:
        order = None
    return _in_words(re.sub(r"\b(GMT|UTC) ?(?=[-+]\d)| \(.*\)$", "", text), order)  # dateutil reads GMT+2 as -2


def _in_words(text: str, order: Order | None) -> datetime:
    from dateutil import parser

    # dateutil fills a missing day, month or year from its default, so two defaults show a gap.
    first, second = (
        parser.parse(text, default=default, dayfirst=order == "dmy", tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if first != second:
        raise ValueError(text)
    return first


def _zone(name: str | None, offset: int | None) -> timezone:
    if offset is None and name and name not in _ZONES:
        raise _Unclear(f"but the zone {name} is unknown or has several meanings. Write its offset, such as +08:00")
    return timezone(timedelta(hours=_ZONES.get(name or "", 0)) if offset is None else timedelta(seconds=offset))


def _own_order(match: re.Match[str]) -> Order | None:
    return "dmy" if int(match[1]) > 12 else "mdy" if int(match[3]) > 12 else None


def _may_start_with_year(text: str) -> bool:
    return _starts_with_year(text) or _SHORT.match(text) is not None


def _starts_with_year(text: str) -> bool:
    return re.match(r"\d{4}[-/.]", text.strip()) is not None
