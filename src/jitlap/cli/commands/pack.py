import shlex
import sys
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, artifacts_option, case_options, child_options, chosen, writable
from jitlap.cli.output import Output


@click.command()
@click.argument("suite", shell_complete=completion.files, required=False)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    shell_complete=completion.files,
    callback=writable,
    help="[default: the artifact store, or NAME.tar.zst]",
)
@click.option("--name", metavar="NAME", help="The pack's name.  [default: the suite's]")
@case_options
@child_options
@artifacts_option
@answers
def pack(out: Output, suite: str | None, **options: Any) -> None:
    """Build cases here, to run them on a machine that has only the compiler's runtime.

    \b
    Examples:
      jitlap pack -w resnet50 -b iree --set target=gfx90a --set device=rocm -o mi250.tar.zst
      jitlap run mi250.tar.zst
    """
    from jitlap.record.units import format_bytes
    from jitlap.report.words import count

    if options["output"] == "-":
        raise click.UsageError("a pack cannot go to stdout. Give -o a file")
    answer = out.json(out.following(jitlap.pack, suite, **chosen(options)))
    broken, compiled = sum(case.status != "ok" for case in answer.cases), sum(case.is_compiled for case in answer.cases)
    what = f"{count(len(answer.cases), 'case')}, {compiled} of them compiled"
    if broken:
        what += f" and {broken} as failures"
    out.say(f"Packed {what}, in {format_bytes(answer.size)}. Next: jitlap run {shlex.quote(answer.pack)}")
    sys.exit(answer.exit_status())
