from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import LINE, answers, strict_option
from jitlap.cli.output import Output


@click.group()
def publish() -> None:
    """Post an answer where the team looks.

    \b
    Example:
      jitlap publish github
    """


@publish.command()
@click.argument("runs", shell_complete=completion.files, nargs=-1, metavar="[RUN]...")
@click.option("--name", metavar="TEXT", help="What the comment and the statuses are kept under.  [default: the suite]")
@click.option("--repository", "--repo", metavar="OWNER/NAME", help="[default: the job's, or that of origin]")
@click.option("--pull-request", "--pr", type=click.IntRange(1), metavar="N", help="[default: the job's]")
@click.option("--commit", metavar="ID", help="The commit that gets the status.  [default: the one measured]")
@click.option(
    "--tag",
    multiple=True,
    type=LINE,
    envvar="JITLAP_REPLAY_TAG",
    metavar="TEXT",
    help="In a commit message or title, it makes changed kernels fail.  [default: [run_process_replay], [pr]]",
)
@click.option("--api-url", metavar="URL", help="[default: GITHUB_API_URL, or github.com's]")
@strict_option("unsure, unchecked and unsupported cases")
@answers
def github(out: Output, **options: Any) -> None:
    """Keep one comment for each suite on the pull request, and set commit statuses.

    RUN is an id, a JSON file, or a folder with runs in it. The default is the latest run. The token is GITHUB_TOKEN.
    The statuses carry the verdict, so the exit status is 0 once they are set.

    \b
    Examples:
      jitlap publish github
      jitlap publish github .jitlap/runs --name gpu
    """

    answer = jitlap.publish_github(on_wait=lambda why: out.say(why, aside=True), **options)
    out.json(answer)
    for posted in answer.suites:
        for context, state in posted.statuses.items():
            out.say(f"{context}: {state} on {answer.commit[:10]}")
        if posted.comment:
            out.say(f"comment: {posted.comment}")
    for note in answer.notes:
        out.say(f"note: {note}")
