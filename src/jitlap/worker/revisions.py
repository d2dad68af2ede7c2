"""Which revision of a hub model is loaded: the one after an @ in its name, or else the hub's newest."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

_RENEWS = contextvars.ContextVar("renews", default=False)
_PATIENCE_S = 5


@contextlib.contextmanager
def renewed() -> Iterator[None]:
    """While a bundle is made. Its exporters and workers then take what is on disk."""
    token = _RENEWS.set(True)
    try:
        yield
    finally:
        _RENEWS.reset(token)


def split(name: str) -> tuple[str, str | None]:
    model, _, revision = (name, "", "") if os.path.exists(name) else name.partition("@")
    return model, revision or None


def is_outdated(name: str) -> bool:
    """Whether the hub's own cache has an older revision than the hub."""
    return _RENEWS.get() and not os.path.exists(name) and _has_moved(*split(name))


@functools.cache
def _has_moved(model: str, revision: str | None) -> bool:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    ref = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}", "refs", revision or "main")
    if re.fullmatch(r"[0-9a-f]{40}", revision or "") or not ref.is_file():
        return False
    try:
        newest = get_hf_file_metadata(
            hf_hub_url(model, "config.json", revision=revision), timeout=_PATIENCE_S
        ).commit_hash
    except Exception as error:  # it is out of reach, or has no such file, and then its answer still names the commit
        newest = getattr(getattr(error, "response", None), "headers", {}).get("X-Repo-Commit")
    return newest not in (None, ref.read_text("utf-8").strip())
