"""What the shell offers for an argument."""

from collections.abc import Iterable

import click
from click.shell_completion import CompletionItem


def files(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def backends(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from jitlap.suite import registry

    return _in_list(typed, registry.backends())


def workloads(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from jitlap.suite import registry

    return _in_list(typed, registry.workloads()) or files(ctx, param, typed)


def settings(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from jitlap.suite.settings import GROUPS, SETTINGS

    keys = [*(f"{key}=" for key in SETTINGS), *(f"{prefix}." for prefix in GROUPS)]
    return [CompletionItem(key) for key in keys if key.startswith(typed)]


def _in_list(typed: str, names: Iterable[str]) -> list[CompletionItem]:
    before, comma, last = typed.rpartition(",")
    return [CompletionItem(f"{before}{comma}{name}") for name in names if name.startswith(last)]
