import os
import sys
from typing import Any

import click

from jitlap.cli.options import SIZE, TIME, case_options, chosen, json_option


@click.command()
@click.argument("suite", required=False)
@case_options
@click.option("--processes", type=int, default=1, show_default=True, help="Fresh workers to repeat each case in.")
@click.option("--budget", type=TIME, default="2s", show_default=True, help="Time for the timed calls of each worker.")
@click.option("--max-memory", type=SIZE, help="Memory that a case may take.  [default: 90% of what is free]")
@click.option("--pass-env", multiple=True, metavar="NAMES", help="More variables that workers may see.")
@click.option("--resume", is_flag=False, flag_value="", metavar="[ID]", help="Go on with an unfinished run.")
@click.option("--strict", is_flag=True, help="Count unchecked and unsupported cases as findings.")
@json_option
def run(suite: str | None, resume: str | None, strict: bool, json_file: str | None, **options: Any) -> None:
    """Check and time models on compilers.

    With a SUITE file, -w and -b pick among its cases, and --set replaces its settings.

    \b
    Examples:
      jitlap run -w resnet50,bert -b eager,onnxruntime --set param.batch=1,8
      jitlap run -w model.py:build -b inductor --set precision=bf16
      jitlap run suite.yaml --json results.json
    """
    from jitlap.api import run as job
    from jitlap.cli.output import Output
    from jitlap.report.progress import showing
    from jitlap.report.table import show_run

    if resume and suite is None and os.path.isfile(resume):  # `--resume suite.yaml`
        suite, resume = resume, ""
    output, interrupted = Output(json_file), False
    try:
        with showing(output.progress) as progress:
            record = job.run(suite, resume=resume or resume == "", progress=progress, **chosen(options))
    except job.Interrupted as interrupt:
        record, interrupted = interrupt.run, True
    output.json(record)
    output.progress.print()
    show_run(output.console, record)
    if interrupted:
        click.echo(f"Interrupted. Go on with: jitlap run --resume {record.id}", err=True)
    sys.exit(130 if interrupted else record.exit_status(strict))
