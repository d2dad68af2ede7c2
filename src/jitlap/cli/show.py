import click

from jitlap.cli import completion
from jitlap.cli.options import full_option, json_option, place_options, report_options


@click.command()
@click.argument("run", shell_complete=completion.files, required=False)
@place_options
@full_option
@report_options
@json_option
def show(run: str | None, db: str | None, artifacts: str | None, full: bool, json_file: str | None) -> None:
    """Print the report of an earlier run, A/B, bisection, replay or profile.

    RUN is an id, a run's folder or a JSON file. The default is the latest run.

    \b
    Example:
      jitlap show results.json
    """
    from jitlap.api.stored import find
    from jitlap.cli.output import Output
    from jitlap.jobs.views import view_of

    output, (record, folder) = Output(json_file), find(run, db, artifacts)
    output.json(record)
    view_of(record).show_record(output.console, record, full)
    output.reports(record, folder=folder, artifacts=artifacts)
