import io
import sys
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, db_option, keyword_option, writable
from jitlap.cli.output import Output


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
@answers
def export(out: Output, output: str, **options: Any) -> None:
    """Write the history as a table, or one run in another tool's format.

    \b
    Examples:
      jitlap export -o history.csv -k resnet50 --metric latency
      jitlap export --format github-action-benchmark --better lower -o output.json
    """
    from jitlap.report.words import count

    if output == out.json_file == "-":
        raise click.UsageError("the export and --json cannot both go to stdout. Give -o FILE")
    if output == "-" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    answer = out.json(jitlap.export(sys.stdout if output == "-" else output, **options))
    for note in answer.notes:
        out.say(f"note: {note}", aside=True)
    if output != "-":
        out.say(f"{count(answer.rows, 'row')} in {output}", aside=True)
