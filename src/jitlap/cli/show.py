from pathlib import Path

import click

from jitlap.cli.options import full_option, json_option, place_options, report_options


@click.command()
@click.argument("run", required=False)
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
    from jitlap.api.run import load_run
    from jitlap.cli.output import Output
    from jitlap.report.record import show_record
    from jitlap.runner.folder import RECORD

    output, record = Output(json_file), load_run(run, db=db, artifacts=artifacts)
    output.json(record)
    show_record(output.console, record, full)
    given = Path(run or "")
    folder = next(
        (one for one in (given, given.parent) if run and (one / "logs").is_dir() and (one / RECORD).exists()), None
    )
    output.reports(record, folder=folder, artifacts=artifacts)
