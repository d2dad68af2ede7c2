import shlex
import sys
from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import artifacts_option, case_options, child_options, chosen, json_option, writable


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
@json_option
def pack(suite: str | None, json_file: str | None, **options: Any) -> None:
    """Build cases here, to run them on a machine that has only the compiler's runtime.

    \b
    Examples:
      jitlap pack -w resnet50 -b iree --set target=gfx90a --set device=rocm -o mi250.tar.zst
      jitlap run mi250.tar.zst
    """
    from jitlap.cli.output import Output
    from jitlap.cli.progress import showing
    from jitlap.packs.pack import pack as job
    from jitlap.record.units import format_bytes
    from jitlap.report.layout import show
    from jitlap.report.words import count

    if options["output"] == "-":
        raise click.UsageError("a pack cannot go to stdout. Give -o a file")
    output = Output(json_file)
    with showing(output.progress) as progress:
        answer = job(suite, progress=progress, **chosen(options))
    output.json(answer)
    broken, compiled = sum(case.status != "ok" for case in answer.cases), sum(case.is_compiled for case in answer.cases)
    what = f"{count(len(answer.cases), 'case')}, {compiled} of them compiled" + (
        f" and {broken} as failures" if broken else ""
    )
    show(output.console, f"Packed {what}, in {format_bytes(answer.size)}. Next: jitlap run {shlex.quote(answer.pack)}")
    sys.exit(answer.exit_status())
