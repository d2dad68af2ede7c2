from typing import Any

import click

from jitlap.cli.options import (
    TIME,
    case_options,
    job_options,
    lab_options,
    strict_option,
    suite_argument,
)


@click.command()
@suite_argument
@case_options
@click.option("--processes", type=int, default=1, show_default=True, help="Fresh workers to repeat each case in.")
@click.option("--budget", type=TIME, default="2s", show_default=True, help="Time for the timed calls of each worker.")
@lab_options
@strict_option("unchecked and unsupported cases")
@job_options
def run(**options: Any) -> None:
    """Check and time models on compilers.

    With a SUITE file, -w and -b pick among its cases, and --set replaces its settings.
    SUITE may also be a pack: its .tar.zst, or pack:NAME in the artifact store.

    \b
    Examples:
      jitlap run -w resnet50,bert -b eager,onnxruntime --set param.batch=1,8
      jitlap run -w model.py:build -b inductor --set precision=bf16
      jitlap run suite.yaml --json results.json
    """
    from jitlap.cli.output import carry_out
    from jitlap.jobs.run.job import run as job

    carry_out(job, **options)
