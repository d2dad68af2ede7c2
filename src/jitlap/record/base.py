"""What every record is."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Fields that this version does not know are kept, so reading and writing a record loses nothing."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    def scalars(self) -> dict[str, Any]:
        """Its fields that fit in one cell of a table."""
        return {name: value for name, value in self if value is None or isinstance(value, str | int | float)}
