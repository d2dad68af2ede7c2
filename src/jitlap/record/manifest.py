"""What the artifact store knows of a run, a reference or a bundle."""

from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, Field

from jitlap.record.base import Record
from jitlap.record.job import FORMAT


def is_inside(path: str) -> bool:
    return "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def inside(path: str) -> str:
    if not is_inside(path):
        raise ValueError("a path leads outside its folder")
    return path


Inside = Annotated[str, AfterValidator(inside)]


class Blob(Record):
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    size: int

    @property
    def name(self) -> str:
        return f"blobs/{self.digest[:2]}/{self.digest}.zst"


class Manifest(Record):
    """`needs` are the folders of other manifests, which must stay as long as this one does."""

    format: int = FORMAT
    time: AwareDatetime
    files: dict[Inside, Blob] = {}
    needs: list[str] = []


class Freed(Record):
    place: str
    removed: list[str] = []
    kept: int = 0
    freed_bytes: int = 0
    kept_bytes: int = 0


class Collected(Record):
    dry_run: bool
    folders: Freed
    artifacts: Freed | None = None
    notes: list[str] = []
