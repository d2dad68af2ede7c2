import click

from jitlap.cli import completion
from jitlap.cli.options import answers, full_option, place_options, report_options
from jitlap.cli.output import Output


@click.command()
@click.argument("run", shell_complete=completion.files, required=False)
@place_options
@full_option
@report_options
@answers
def show(out: Output, run: str | None, db: str | None, artifacts: str | None) -> None:
    """Print the report of an earlier run, A/B, bisection, replay, profile or reduction.

    RUN is an id, a run's folder or a JSON file. The default is the latest run.

    \b
    Example:
      jitlap show results.json
    """
    from jitlap.api.stored import find

    record, folder = find(run, db, artifacts)
    out.show(record, folder=folder, artifacts=artifacts)
