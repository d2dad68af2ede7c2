from typing import Any

import click

from jitlap.cli.options import (
    case_options,
    full_option,
    job_options,
    suite_argument,
    verdict_options,
)


@click.command()
@suite_argument
@click.option("--good", metavar="REF", help="A commit from before the change.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A commit that is slower or wrong.")
@case_options
@verdict_options
@click.option("--kernels", is_flag=True, help="Time nothing, and find the commit that changed the kernels.")
@full_option
@job_options
def bisect(**options: Any) -> None:
    """Find the commit that made a case slower or wrong, or that changed its kernels.

    The exit status is 1 if the bad end is worse, 0 if it is not, and 3 if that could not be found out.

    \b
    Example:
      jitlap bisect -w bert -b tinygrad --good v1 --bad HEAD
    """
    from jitlap.cli.output import carry_out
    from jitlap.jobs.bisect.job import bisect as job

    carry_out(job, **options)
