"""For checking JSON that other tools wrote."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Loose(BaseModel):
    """Other fields are in `model_extra`."""

    model_config = ConfigDict(extra="allow", defer_build=True, coerce_numbers_to_str=True)


def number(value: object) -> float | None:
    """None for what is no number, such as "n/a"."""
    try:
        return None if isinstance(value, bool) or not isinstance(value, int | float | str) else float(value)
    except (ValueError, OverflowError):
        return None


def items(data: Any, key: str | None = None) -> list[dict[str, Any]]:
    """The objects in the list `data[key]`, or in `data` itself. None if there is no such list."""
    elements = data if key is None else data.get(key) if isinstance(data, dict) else None
    return [element for element in elements if isinstance(element, dict)] if isinstance(elements, list) else []


Number = Annotated[float | None, BeforeValidator(number)]
