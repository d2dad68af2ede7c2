from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import (
    case_options,
    child_options,
    chosen,
    full_option,
    html_option,
    json_option,
    place_options,
    verdict_options,
)


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@click.option("--good", required=True, metavar="REF", help="A commit from before the change.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A commit that is slower or wrong.")
@case_options
@verdict_options
@click.option("--kernels", is_flag=True, help="Time nothing, and find the commit that changed the kernels.")
@child_options
@place_options
@full_option
@html_option
@json_option
def bisect(suite: str | None, full: bool, json_file: str | None, **options: Any) -> None:
    """Find the commit that made a case slower or wrong, or that changed its kernels.

    The exit status is 1 if the bad end is worse, 0 if it is not, and 3 if that could not be found out.

    \b
    Example:
      jitlap bisect -w bert -b tinygrad --good v1 --bad HEAD
    """
    from jitlap.cli.output import Output
    from jitlap.jobs.bisect.job import bisect as job

    Output(json_file, full).conclude(lambda progress: job(suite, progress=progress, **chosen(options)))
