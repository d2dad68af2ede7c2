from typing import Any

import click

import jitlap
from jitlap.cli.options import case_options, chosen, full_option, job_options, suite_argument, verdict_options
from jitlap.cli.output import Output


@click.command()
@suite_argument
@click.option("--good", metavar="REF", help="A commit from before the change.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A commit from after the change.")
@case_options
@verdict_options
@click.option("--kernels", is_flag=True, help="Time nothing, and find the commit that changed the kernels.")
@click.option("--follow", metavar="METRIC", help="The one metric to follow, whichever way it moved.")
@click.option("--compile-time", is_flag=True, help="Follow the time of a cold compile.")
@full_option
@job_options
def bisect(out: Output, **options: Any) -> None:
    """Find the commit that made a case slower, faster or wrong, or that changed its kernels.

    The exit status is 1 if the bad end is worse, 0 if it is not, and 3 if that could not be found out.

    \b
    Example:
      jitlap bisect -w bert -b tinygrad --good v1 --bad HEAD
    """
    out.carry_out(jitlap.bisect, **chosen(options))
