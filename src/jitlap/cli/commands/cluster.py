from typing import Any

import click

import jitlap
from jitlap.cli import completion
from jitlap.cli.options import answers, backend_option, slots_option, tls_option
from jitlap.cli.output import Output


@click.command()
@click.argument("address", default="127.0.0.1:8786", metavar="[HOST[:PORT]]")
@tls_option
@answers
def scheduler(out: Output, address: str, tls: str | None) -> None:
    """Run the scheduler that agents and clients connect to.

    \b
    Example:
      jitlap scheduler lab.example.com:8786 --tls lab/scheduler.pem
    """

    def announce(whole: str) -> None:
        out.json({"address": whole})
        out.say(f"Scheduling on {whole} until Ctrl-C")

    jitlap.scheduler(address, tls=tls, on_start=announce)


@click.command()
@click.argument("address")
@click.option("--label", "labels", multiple=True, metavar="NAMES", help="What suites can ask for. Repeats.")
@click.option("--name", metavar="NAME", help="This machine's name in results.  [default: the host's]")
@backend_option
@slots_option
@click.option("--listen", metavar="HOST[:PORT]", help="Where the scheduler reaches it.  [default: a free port]")
@tls_option
@answers
def agent(out: Output, address: str, labels: tuple[str, ...], backends: tuple[str, ...], **options: Any) -> None:
    """Offer this machine's devices and backends to a scheduler.

    \b
    Example:
      jitlap agent lab.example.com:8786 --tls lab/agent.pem --label mi250 --slots rocm
    """
    from jitlap.suite.flags import names

    def announce(news: str) -> None:
        out.json({"news": news})
        out.say(news)

    jitlap.agent(address, labels=names(labels), backends=names(backends), on_news=announce, **options)


@click.command()
@click.argument("address")
@tls_option
@answers
def agents(out: Output, address: str, tls: str | None) -> None:
    """List a cluster's agents, and what each offers.

    \b
    Example:
      jitlap agents lab.example.com:8786 --tls lab/client.pem
    """
    from jitlap.report import words

    joined = jitlap.list_agents(address, tls=tls)
    out.json({"agents": joined})
    for member in joined:
        out.say(f"{member.name}: ", f"{words.count(member.slots, 'slot')}; {words.machine(member.machine)}")
        out.say("  ", ", ".join(member.offers))
    out.say(words.count(len(joined), "agent"))


@click.command()
@click.argument("folder", shell_complete=completion.files)
@click.option("--days", type=int, default=1095, show_default=True, help="How long they hold.")
@answers
def certificates(out: Output, folder: str, days: int) -> None:
    """Make the files with which a scheduler, its agents and its clients know each other.

    \b
    Example:
      jitlap certificates lab
    """
    files = list(map(str, jitlap.make_certificates(folder, days=days)))
    out.json({"files": files})
    out.say(f"Wrote {', '.join(files)}. Each lets its holder run code on every agent, so keep them secret")
