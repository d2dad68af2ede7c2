import io
import sys
from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import db_option, json_option, keyword_option, writable


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    shell_complete=completion.files,
    default="-",
    callback=writable,
    help="[default: stdout]",
)
@click.option(
    "--format", metavar="NAME", help="csv, jsonl, github-action-benchmark or comparative.  [default: by FILE]"
)
@click.option("--run", "runs", multiple=True, metavar="ID", help="Keep this run. Repeats.")
@keyword_option
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Keep this metric. Repeats.")
@click.option("--better", type=click.Choice(["lower", "higher"]), help="Keep the metrics of one direction.")
@click.option("--samples", is_flag=True, help="In a CSV, give each sample a row.")
@db_option
@json_option
def export(output: str, json_file: str | None, **options: Any) -> None:
    """Write the history as a table, or one run in another tool's format.

    \b
    Examples:
      jitlap export -o history.csv -k resnet50 --metric latency
      jitlap export --format github-action-benchmark --better lower -o output.json
    """
    from jitlap.api.history.export import export as job
    from jitlap.cli.output import Output
    from jitlap.report.layout import show
    from jitlap.report.words import count

    if output == json_file == "-":
        raise click.UsageError("the export and --json cannot both go to stdout. Give -o FILE")
    if output == "-" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    answer, shown = job(sys.stdout if output == "-" else output, **options), Output(json_file)
    shown.json(answer)
    for line in [
        *(f"note: {note}" for note in answer.notes),
        *([f"{count(answer.rows, 'row')} in {output}"] if output != "-" else []),
    ]:
        show(shown.progress, line)
