"""Where artifacts are kept. Finding that out loads no driver, so a job can refuse a slip before it starts."""

import importlib.util
import os
import re
from dataclasses import dataclass

from jitlap.errors import InputError
from jitlap.store.history.address import looks_remote
from jitlap.text import extras
from jitlap.worker.errors import suggest

VARIABLE = "JITLAP_ARTIFACTS"

_DRIVERS = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs"}
_SYNONYMS = {"gcs": "gs", "abfs": "az"}


@dataclass(frozen=True)
class Location:
    scheme: str
    root: str

    def __str__(self) -> str:
        return self.root if self.scheme == "file" else f"{self.scheme}://{self.root}"


def find(given: str | os.PathLike[str] | None) -> Location | None:
    """No message repeats a URL, which may hold a key by mistake."""
    text, source = (os.environ.get(VARIABLE, ""), VARIABLE) if given is None else (os.fspath(given), "--artifacts")
    if not (text := text.strip()):
        return None
    if "://" not in text and looks_remote(text):
        raise InputError(f"{source} is neither a URL nor a folder. Write it as s3://BUCKET/PREFIX, or as ./FOLDER")
    scheme, _, root = text.partition("://") if "://" in text else ("file", "", text)
    if (scheme := _SYNONYMS.get(scheme.lower(), scheme.lower())) == "file":
        if os.path.isfile(root := os.path.abspath(os.path.expanduser(root))):
            raise InputError(f"{source}: {root} is a file. Give a folder, or a URL such as s3://BUCKET/PREFIX")
        return Location(scheme, root)
    if scheme not in _DRIVERS:
        raise InputError(f"{source}: that is not a kind of URL that jitlap uses. {suggest(scheme, _DRIVERS)}")
    if not re.fullmatch(r"[\w.-]+(/[^/?@#*\[\]]+)*", root := root.rstrip("/")):
        raise InputError(f"{source}: write it as {scheme}://BUCKET/PREFIX. The login comes from the environment")
    if importlib.util.find_spec(_DRIVERS[scheme]) is None:
        raise InputError(f"{source} needs the driver {_DRIVERS[scheme]}. Run: {extras.command(scheme)}")
    return Location(scheme, root)
