"""The wording of an account of a change, shared by every report."""

from jitlap.record.comparison import Account, Part
from jitlap.record.metrics import spec_of
from jitlap.record.units import format_value
from jitlap.report import words

_ALL = 0.95


def sentence(account: Account) -> str:
    if not account.parts:
        return f"{account.metric} has changed, and the latency as a whole has not."
    whole = total(account)
    gain = whole.head - whole.base
    largest = max(account.parts, key=lambda part: (part.head - part.base) * gain)
    share = (largest.head - largest.base) / gain if gain else 1
    place = largest.name if largest.name.startswith("outside") else f"in {largest.name}"
    size = format_value(abs(gain), spec_of(account.metric).unit)
    moved = f"{'rose' if gain > 0 else 'fell'} by {size} ({words.change(whole.head / whole.base)})"
    return f"{account.metric} {moved}, and {'all' if share >= _ALL else f'{share:.0%}'} of that is {place}."


def total(account: Account) -> Part:
    base, head = sum(part.base for part in account.parts), sum(part.head for part in account.parts)
    return Part(name="in all", base=base, head=head)


def rows(account: Account) -> list[list[str]]:
    """Each has a name, the base, the head and the change."""
    return [_row(account, part) for part in [*account.parts, total(account)]] if account.parts else []


def host_rows(account: Account) -> list[list[str]]:
    return [_row(account, part) for part in account.host]


def _row(account: Account, part: Part) -> list[str]:
    unit, gain = spec_of(account.metric).unit, part.head - part.base
    base, head, size = (format_value(value, unit) if value else "0" for value in (part.base, part.head, abs(gain)))
    return [part.name, base, head, f"{'+' if gain > 0 else '-'}{size}" if gain else "0"]
