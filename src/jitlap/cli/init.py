import shlex
from typing import Any

import click

from jitlap.cli.options import json_option


@click.command()
@click.argument("suite", default="suite.yaml")
@click.option("--github", is_flag=True, help="Write workflows for GitHub Actions. A suite that is there is kept.")
@click.option(
    "--runner", metavar="LABELS", help="Self-hosted runners' labels, as a comma list.  [default: ubuntu-latest]"
)
@click.option("--tag", metavar="TEXT", help="What makes changed kernels fail.  [default: [run_process_replay]]")
@click.option("--no-replay", is_flag=True, help="Compare no kernels, as for scripts that use no compiler.")
@click.option("--requirement", metavar="TEXT", help="Which jitlap, such as '@ git+URL'.  [default: this one]")
@click.option("--force", is_flag=True, help="Replace workflows that are there.")
@json_option
def init(suite: str, github: bool, json_file: str | None, **options: Any) -> None:
    """Write a starter suite file and its schema for editors, or workflows that run a suite.

    \b
    Examples:
      jitlap init nightly.yaml
      jitlap init --github --runner self-hosted,gpu
    """
    from jitlap.api import init as job
    from jitlap.api.workflows import init_github
    from jitlap.cli.output import Output
    from jitlap.report.layout import show
    from jitlap.suite.flags import names

    given = {name: value for name, value in options.items() if value}
    if given and not github:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} is only for --github")
    given |= {"runner": names(given.get("runner", "").split()), "replay": not given.pop("no_replay", False)}
    output, files = Output(json_file), list(map(str, init_github(suite, **given) if github else job.init(suite)))
    output.json({"files": files})
    for file in files:
        show(output.console, f"Wrote {file}")
    show(
        output.console,
        f"Next: {'commit them, and open a pull request' if github else f'jitlap run {shlex.quote(suite)}'}",
    )
