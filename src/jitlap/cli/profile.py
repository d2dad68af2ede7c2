from typing import Any

import click

from jitlap.cli.options import (
    case_options,
    full_option,
    job_options,
    lab_options,
    strict_option,
    suite_argument,
)


@click.command()
@suite_argument
@case_options
@lab_options
@full_option
@strict_option("unchecked and unsupported cases")
@job_options
def profile(**options: Any) -> None:
    """Show the time of each op or kernel, and write a trace and the graphs.

    \b
    Example:
      jitlap profile -w resnet50 -b onnxruntime,inductor
    """
    from jitlap.cli.output import carry_out
    from jitlap.jobs.profile.job import profile as job

    carry_out(job, **options)
