from typing import Any

import click

import jitlap
from jitlap.cli.options import (
    case_options,
    chosen,
    full_option,
    job_options,
    lab_options,
    side_options,
    strict_option,
    suite_argument,
    verdict_options,
)
from jitlap.cli.output import Output


@click.command()
@suite_argument
@side_options
@case_options
@verdict_options
@click.option("--compile-time", is_flag=True, help="Compile cold in every process, and judge that time too.")
@click.option("--explain", is_flag=True, help="Show the kernels behind each case that is slower or faster.")
@lab_options
@full_option
@strict_option("unsure, unchecked and unsupported cases, and changed kernels,")
@job_options
def ab(out: Output, **options: Any) -> None:
    """Say whether a change made each case slower.

    Any setting can differ between the sides. A side without git= is the working tree.

    \b
    Examples:
      jitlap ab suite.yaml --base git=main
      jitlap ab -w resnet50 -b tinygrad --base pip=tinygrad==0.13.0 --head pip=tinygrad==0.14.0
      jitlap ab --command 'python bench.py' --metric 'latency=took {} ms' --base env.JIT=0
    """
    out.carry_out(jitlap.ab, **chosen(options))
