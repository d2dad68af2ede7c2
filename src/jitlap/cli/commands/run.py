from typing import Any

import click

import jitlap
from jitlap.cli.options import TIME, case_options, chosen, job_options, lab_options, strict_option, suite_argument
from jitlap.cli.output import Output


@click.command()
@suite_argument
@case_options
@click.option("--processes", type=int, default=1, show_default=True, help="Fresh workers to repeat each case in.")
@click.option(
    "--budget",
    type=TIME,
    help="The most time for each worker's timed calls. By default 2s, or up to 8s while noise keeps a ranking unsure.",
)
@click.option("--only-time", is_flag=True, help="Count no kernels and measure no warm start, which saves a process.")
@lab_options
@strict_option("unchecked and unsupported cases")
@job_options
def run(out: Output, **options: Any) -> None:
    """Check and time models on compilers.

    With a SUITE file, -w and -b pick among its cases, and --set replaces its settings.
    SUITE may also be a pack: its .tar.zst, or pack:NAME in the artifact store.

    \b
    Examples:
      jitlap run -w resnet50,bert -b eager,onnxruntime --set param.batch=1,8
      jitlap run -w model.py:build -b inductor --set precision=bf16
      jitlap run suite.yaml --json results.json
    """
    out.carry_out(jitlap.run, **chosen(options))
