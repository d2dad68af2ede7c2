from pathlib import Path
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, db_option, full_option
from jitlap.cli.output import Output


def _named(texts: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, _, value in (text.rpartition("=") for text in texts)}


@click.command("import")
@click.argument("files", shell_complete=completion.files, nargs=-1, required=True, metavar="FILE...")
@click.option("--dry-run", is_flag=True, help="Show what would be stored, and store nothing.")
@click.option("--format", metavar="NAME", help="One of `jitlap list formats`.  [default: by content]")
@click.option("--commit", metavar="ID", help="The commit that was measured.")
@click.option("--branch", metavar="NAME", help="Its branch.")
@click.option("--time", metavar="TIME", help="When it was measured. With no zone, it is UTC.")
@click.option("--machine", metavar="NAME", help="Where it was measured.")
@click.option("--name", metavar="TEXT", help="The model or its variant, for a file that does not say.")
@click.option("--unit", "units", multiple=True, metavar="[WORD=]UNIT", help="What an unknown or missing unit is.")
@click.option("--better", multiple=True, metavar="[NAME=]WAY", help="lower or higher, for a metric, case or unit.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 03/04/2026.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark in 1,234 or 1.234.")
@click.option("--encoding", metavar="NAME", help="That of the files, such as shift_jis.  [default: by content]")
@db_option
@full_option
@answers
def import_(
    out: Output, files: tuple[str, ...], units: tuple[str, ...], better: tuple[str, ...], **options: Any
) -> None:
    """Store the results of other tools in the history.

    A FILE may be a folder, an archive, or - for stdin. Nothing is stored unless all can be read.

    \b
    Examples:
      jitlap import data.js old-logs.tar.gz
      python bench.py | jitlap import - --commit "$(git rev-parse HEAD)" --machine lab-3
    """
    from jitlap.cli.tables.imports import imported_json, show_imported

    if out.json_file and (target := Path(out.json_file).resolve()).is_file():
        for folder in files:
            if target.is_relative_to(Path(folder).resolve()):
                raise click.UsageError(
                    f"--json: {out.json_file!r} is in {folder!r}, which is being imported. Give another path"
                )
    answer = jitlap.import_files(files, units=_named(units), better=_named(better), **options)
    out.write(imported_json(answer))
    show_imported(out.console, answer, out.full)
