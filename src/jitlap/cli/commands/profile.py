from typing import Any

import click

import jitlap
from jitlap.cli.options import (
    case_options,
    chosen,
    full_option,
    job_options,
    lab_options,
    strict_option,
    suite_argument,
)
from jitlap.cli.output import Output


@click.command()
@suite_argument
@case_options
@lab_options
@full_option
@strict_option("unchecked and unsupported cases")
@job_options
def profile(out: Output, **options: Any) -> None:
    """Show the time of each op or kernel, and write a trace and the graphs.

    \b
    Example:
      jitlap profile -w resnet50 -b onnxruntime,inductor
    """
    out.carry_out(jitlap.profile, **chosen(options))
