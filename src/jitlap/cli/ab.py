from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import (
    case_options,
    child_options,
    chosen,
    full_option,
    json_option,
    lab_options,
    place_options,
    report_options,
    side_options,
    verdict_options,
)


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@side_options
@case_options
@verdict_options
@click.option("--compile-time", is_flag=True, help="Compile cold in every process, and judge that time too.")
@click.option("--explain", is_flag=True, help="Show the kernels behind each case that is slower or faster.")
@lab_options
@child_options
@place_options
@full_option
@click.option(
    "--strict", is_flag=True, help="Count unsure, unchecked and unsupported cases, and changed kernels, as findings."
)
@report_options
@json_option
def ab(suite: str | None, full: bool, strict: bool, json_file: str | None, **options: Any) -> None:
    """Say whether a change made each case slower.

    Any setting can differ between the sides. A side without git= is the working tree.

    \b
    Examples:
      jitlap ab suite.yaml --base git=main
      jitlap ab -w resnet50 -b tinygrad --base pip=tinygrad==0.13.0 --head pip=tinygrad==0.14.0
      jitlap ab --command 'python bench.py' --metric 'latency=took {} ms' --base env.JIT=0
    """
    from jitlap.cli.output import Output
    from jitlap.jobs.ab.job import ab as job

    Output(json_file, full).conclude(lambda progress: job(suite, progress=progress, **chosen(options)), strict)
