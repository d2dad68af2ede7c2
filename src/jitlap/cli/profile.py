from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import case_options, child_options, chosen, full_option, html_option, json_option, place_options


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@case_options
@child_options
@place_options
@full_option
@click.option("--strict", is_flag=True, help="Count unchecked and unsupported cases as findings.")
@html_option
@json_option
def profile(suite: str | None, full: bool, strict: bool, json_file: str | None, **options: Any) -> None:
    """Show the time of each op or kernel, and write a trace and the graphs.

    \b
    Example:
      jitlap profile -w resnet50 -b onnxruntime,inductor
    """
    from jitlap.cli.output import Output
    from jitlap.jobs.profile.job import profile as job

    Output(json_file, full).conclude(lambda progress: job(suite, progress=progress, **chosen(options)), strict)
