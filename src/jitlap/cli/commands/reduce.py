from typing import Any

import click

import jitlap
from jitlap.cli.options import TIME, case_options, chosen, full_option, job_options, lab_options, suite_argument
from jitlap.cli.output import Output


@click.command()
@suite_argument
@case_options
@click.option("--budget", type=TIME, default="15m", show_default=True, help="When a case gets its best piece so far.")
@lab_options
@full_option
@job_options
def reduce(out: Output, **options: Any) -> None:
    """Cut a wrong or failing model down to the ops and the pass that are to blame, and write a reproducer.

    SUITE may also be the id of an earlier run. The exit status is 1 if a case is faulty.

    \b
    Example:
      jitlap reduce -w model.py:build -b openvino
    """
    out.carry_out(jitlap.reduce, **chosen(options))
