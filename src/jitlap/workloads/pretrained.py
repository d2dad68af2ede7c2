"""Loads models from the Hugging Face hub or a folder. Code in a model's repository is never run."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from jitlap.worker import resources, revisions
from jitlap.worker.errors import Failed, causes, means_out_of_memory, summarise
from jitlap.worker.sources import importing


def hide_broken_torchvision() -> None:
    """One built for another PyTorch, as PyPI's is beside a CPU build, stops transformers from loading any model."""
    try:
        with contextlib.suppress(ImportError):
            import torchvision  # noqa: F401
    except RuntimeError:
        sys.modules.update(dict.fromkeys(["torchvision", *(n for n in sys.modules if n.startswith("torchvision."))]))  # type: ignore[arg-type]


def prepare() -> None:
    """Comes before any use of transformers."""
    with importing():
        hide_broken_torchvision()
        import transformers.modeling_utils
        import transformers.models.auto.modeling_auto

    transformers.logging.disable_progress_bar()


def offline_first(load: Callable[[], Any], name: str) -> Any:
    """As `fetch`, for a library that has no argument for it."""
    from huggingface_hub import constants

    if not revisions.is_outdated(name):
        with contextlib.suppress(OSError), mock.patch.object(constants, "HF_HUB_OFFLINE", True):
            return load()
    return load()


def fetch(load: Callable[..., Any], name: str, **arguments: Any) -> Any:
    """Uses the files on disk where there are some, so that a warm run waits for no network."""
    model, revision = revisions.split(name)
    arguments |= {"revision": revision} if revision else {}
    with explained(name):
        try:
            return load(model, local_files_only=not revisions.is_outdated(name), **arguments)
        except (OSError, ValueError):
            if os.path.exists(name):
                raise
        return load(model, **arguments)


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if means_out_of_memory(str(error)):
            raise
        said = summarise(str(error))
        refuse_if_gated(error, name)
        if os.path.exists(name):
            raise Failed(f"cannot load {name!r}. Check that all its files are there and whole: {said}") from error
        raise Failed(
            f"cannot load {name!r} from a folder or the hub. Check the name and the network, and set HF_TOKEN "
            f"if the model is private or gated. The hub's client says: {said}"
        ) from error


def refuse_if_gated(error: BaseException, name: str) -> None:
    from huggingface_hub import errors, get_token

    if any(isinstance(cause, errors.GatedRepoError) for cause in causes(error, implicit=True)):
        mend = "with the account of your HF_TOKEN" if get_token() else "and set HF_TOKEN to your access token"
        raise Failed(f"{name} is gated. Accept its licence on its page on the hub, {mend}") from None


def has_words(tokenizer: Any) -> bool:
    """Where a tokenizer's files are missing, transformers makes one with only special tokens."""
    return bool(tokenizer.vocab_size > len(tokenizer.all_special_ids) + 1)


def config(name: str) -> Any:
    prepare()
    import transformers

    return fetch(transformers.AutoConfig.from_pretrained, name, trust_remote_code=False)


def model(model_class: Any, name: str, config: Any, notes: list[str]) -> Any:
    """In the checkpoint's own type, whose file is then only mapped. The weights are cast when they are bundled."""
    if resources.has_room_limit():  # before any download
        with torch.device("meta"):
            empty = getattr(model_class, "from_config", getattr(model_class, "_from_config", None))(config)  # type: ignore[misc]
        resources.need_room(4 * sum(weight.numel() for weight in empty.parameters()), f"{name} in fp32")
    loaded, report = fetch(
        model_class.from_pretrained,
        name,
        config=config,
        dtype="auto",
        output_loading_info=True,
        trust_remote_code=False,
    )
    if missing := sorted(report["missing_keys"]):
        notes.append(f"{len(missing)} weights are not in the checkpoint and are seeded, such as {missing[0]}")
    return loaded
