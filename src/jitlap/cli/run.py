import os
from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import (
    TIME,
    case_options,
    child_options,
    chosen,
    json_option,
    lab_options,
    place_options,
    report_options,
)


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@case_options
@click.option("--processes", type=int, default=1, show_default=True, help="Fresh workers to repeat each case in.")
@click.option("--budget", type=TIME, default="2s", show_default=True, help="Time for the timed calls of each worker.")
@lab_options
@child_options
@place_options
@click.option("--resume", is_flag=False, flag_value="", metavar="[ID]", help="Go on with an unfinished run.")
@click.option("--strict", is_flag=True, help="Count unchecked and unsupported cases as findings.")
@report_options
@json_option
def run(suite: str | None, resume: str | None, strict: bool, json_file: str | None, **options: Any) -> None:
    """Check and time models on compilers.

    With a SUITE file, -w and -b pick among its cases, and --set replaces its settings.
    SUITE may also be a pack: its .tar.zst, or pack:NAME in the artifact store.

    \b
    Examples:
      jitlap run -w resnet50,bert -b eager,onnxruntime --set param.batch=1,8
      jitlap run -w model.py:build -b inductor --set precision=bf16
      jitlap run suite.yaml --json results.json
    """
    from jitlap.cli.output import Output
    from jitlap.jobs.run.job import run as job

    if resume and suite is None and os.path.isfile(resume):  # `--resume suite.yaml`
        suite, resume = resume, ""
    again = resume or resume == ""
    Output(json_file).conclude(lambda progress: job(suite, resume=again, progress=progress, **chosen(options)), strict)
