from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import (
    LINE,
    case_options,
    chosen,
    full_option,
    job_options,
    lab_options,
    side_options,
    strict_option,
    suite_argument,
)
from jitlap.cli.output import Output


@click.command()
@suite_argument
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
    flag_value="",
    multiple=True,
    type=LINE,
    envvar="JITLAP_REPLAY_TAG",
    metavar="[TEXT]",
    help="Changed kernels fail only with TEXT in the commit's message or the pull request's title. Repeat it for more.",
)
@lab_options
@full_option
@strict_option("unsure, unchecked and unsupported cases")
@job_options
def replay(out: Output, **options: Any) -> None:
    """Show which kernels a change touches, with no timing.

    The exit status is 1 if any changed. --tag alone stands for [run_process_replay] and [pr].

    \b
    Examples:
      jitlap replay -w resnet50 -b tinygrad --base git=main
      jitlap replay -w bert -b iree --set target=gfx90a --head opt.iree-opt-level=O3
      jitlap replay suite.yaml --save main
      jitlap replay suite.yaml --against main
    """
    out.carry_out(jitlap.replay, **chosen(options))
