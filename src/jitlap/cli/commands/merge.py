import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, full_option, place_options, report_options, strict_option
from jitlap.cli.output import Output


@click.command()
@click.argument("runs", shell_complete=completion.files, nargs=-1, required=True, metavar="RUN...")
@place_options
@full_option
@strict_option("unsure, unchecked and unsupported cases")
@report_options
@answers
def merge(out: Output, runs: tuple[str, ...], strict: bool, **options: str | None) -> None:
    """Join the parts that --part wrote into one run.

    RUN is an id, a JSON file, or a folder with runs in it. The exit status is 3 if a part is missing.

    \b
    Example:
      jitlap merge downloaded-parts/ --junit results.xml
    """
    out.conclude(jitlap.merge(runs, **options), strict)
