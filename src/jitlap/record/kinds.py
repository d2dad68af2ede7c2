"""The record of any job."""

from jitlap.errors import InputError
from jitlap.jobs.bisect.record import Bisection
from jitlap.record.ab import Ab
from jitlap.record.profile import Profile
from jitlap.record.replay import Replay
from jitlap.record.result import Result
from jitlap.record.run import FORMAT, Run

Stored = Run | Ab | Bisection | Replay | Profile

_KINDS: dict[str, type[Stored]] = {"ab": Ab, "bisect": Bisection, "replay": Replay, "profile": Profile}


def record_of(place: object, data: object) -> Stored:
    """From parsed JSON. Raises pydantic's ValidationError."""
    check_format(place, data)
    return _KINDS.get(str(data.get("kind")) if isinstance(data, dict) else "", Run).model_validate(data)


def results_of(record: Stored) -> list[Result]:
    if isinstance(record, Ab | Replay):
        return [result for case in record.cases for result in case.results.values()]
    if isinstance(record, Profile):
        return [case.result for case in record.cases]
    return record.results if isinstance(record, Run) else []


def check_format(place: object, data: object) -> object:
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"{place}: has format {data['format']}, which is newer than this jitlap. Upgrade jitlap")
    return data
