from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import (
    case_options,
    child_options,
    chosen,
    full_option,
    json_option,
    part_option,
    place_options,
    report_options,
    side_options,
)


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@side_options
@case_options
@click.option("--save", metavar="NAME", help="Keep the head's kernels as a reference, under its commit.")
@click.option("--against", metavar="NAME[@COMMIT]", help="Take the base from a reference.")
@click.option(
    "--references",
    metavar="DIR",
    shell_complete=completion.files,
    help="Where references are kept.  [default: .jitlap/references]",
)
@click.option(
    "--tag",
    is_flag=False,
    flag_value="[run_process_replay]",
    envvar="JITLAP_REPLAY_TAG",
    metavar="[TEXT]",
    help="Changed kernels fail only with TEXT in the commit's message or the pull request's title.",
)
@part_option
@child_options
@place_options
@full_option
@click.option("--strict", is_flag=True, help="Count unsure, unchecked and unsupported cases as findings.")
@report_options
@json_option
def replay(suite: str | None, full: bool, strict: bool, json_file: str | None, **options: Any) -> None:
    """Show which kernels a change touches, with no timing.

    The exit status is 1 if any changed. --tag alone stands for [run_process_replay].

    \b
    Examples:
      jitlap replay -w resnet50 -b tinygrad --base git=main
      jitlap replay -w bert -b iree --set target=gfx90a --head opt.iree-opt-level=O3
      jitlap replay suite.yaml --save main
      jitlap replay suite.yaml --against main
    """
    from jitlap.cli.output import Output
    from jitlap.jobs.replay.job import replay as job

    Output(json_file, full).conclude(lambda progress: job(suite, progress=progress, **chosen(options)), strict)
