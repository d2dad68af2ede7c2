import shlex
from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers
from jitlap.cli.output import Output


@click.command()
@click.argument("suite", shell_complete=completion.files, default="suite.yaml")
@click.option("--github", is_flag=True, help="Write workflows for GitHub Actions. A suite that is there is kept.")
@click.option(
    "--runner", metavar="LABELS", help="Self-hosted runners' labels, as a comma list.  [default: ubuntu-latest]"
)
@click.option(
    "--tag",
    multiple=True,
    metavar="TEXT",
    help="What makes changed kernels fail.  [default: [run_process_replay], [pr]]",
)
@click.option("--no-replay", is_flag=True, help="Compare no kernels, as for scripts that use no compiler.")
@click.option("--pages", is_flag=True, help="Publish the dashboard, with its logs, on GitHub Pages. That is public.")
@click.option("--requirement", metavar="TEXT", help="Which jitlap, such as '@ git+URL'.  [default: this one's source]")
@click.option("--force", is_flag=True, help="Replace workflows that are there.")
@answers
def init(out: Output, suite: str, github: bool, **options: Any) -> None:
    """Write a starter suite file and its schema for editors, or workflows that run a suite.

    \b
    Examples:
      jitlap init nightly.yaml
      jitlap init --github --runner self-hosted,gpu
    """
    from jitlap.suite.flags import names

    given = {name: value for name, value in options.items() if value}
    if given and not github:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} is only for --github")
    given |= {"runner": names(given.get("runner", "").split()), "replay": not given.pop("no_replay", False)}
    files = list(map(str, jitlap.init_github(suite, **given) if github else jitlap.init(suite)))
    out.json({"files": files})
    for file in files:
        out.say(f"Wrote {file}")
    if not github:
        out.say(f"Next: jitlap run {shlex.quote(suite)}")
        return
    out.say(f"note: the A/B compares commits, so {suite} must use this repository's compiler, model or script")
    out.say("Next: commit them, and open a pull request")
