import click

from jitlap.cli import completion
from jitlap.cli.options import full_option, json_option, place_options, report_options


@click.command()
@click.argument("runs", shell_complete=completion.files, nargs=-1, required=True, metavar="RUN...")
@place_options
@full_option
@click.option("--strict", is_flag=True, help="Count unsure, unchecked and unsupported cases as findings.")
@report_options
@json_option
def merge(runs: tuple[str, ...], full: bool, strict: bool, json_file: str | None, **options: str | None) -> None:
    """Join the parts that --part wrote into one run.

    RUN is an id, a JSON file, or a folder with runs in it. The exit status is 3 if a part is missing.

    \b
    Example:
      jitlap merge downloaded-parts/ --junit results.xml
    """
    from jitlap.api.merge import merge as job
    from jitlap.cli.output import Output

    Output(json_file, full).conclude(lambda _: job(runs, **options), strict)
