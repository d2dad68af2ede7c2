"""What every record is."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Fields that this version does not know are kept, so reading and writing a record loses nothing."""

    model_config = ConfigDict(extra="allow", defer_build=True)
