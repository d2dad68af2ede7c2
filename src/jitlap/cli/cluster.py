from typing import Any

import click

from jitlap.cli import completion
from jitlap.cli.options import backend_option, json_option, slots_option, tls_option


@click.command()
@click.argument("address", default="127.0.0.1:8786", metavar="[HOST[:PORT]]")
@tls_option
@json_option
def scheduler(address: str, tls: str | None, json_file: str | None) -> None:
    """Run the scheduler that agents and clients connect to.

    \b
    Example:
      jitlap scheduler lab.example.com:8786 --tls lab/scheduler.pem
    """
    from jitlap.api.cluster import scheduler as job
    from jitlap.cli.output import Output
    from jitlap.report.layout import show

    output = Output(json_file)

    def announce(whole: str) -> None:
        output.json({"address": whole})
        show(output.console, f"Scheduling on {whole} until Ctrl-C")

    job(address, tls=tls, on_start=announce)


@click.command()
@click.argument("address")
@click.option("--label", "labels", multiple=True, metavar="NAMES", help="What suites can ask for. Repeats.")
@click.option("--name", metavar="NAME", help="This machine's name in results.  [default: the host's]")
@backend_option
@slots_option
@click.option("--listen", metavar="HOST[:PORT]", help="Where the scheduler reaches it.  [default: a free port]")
@tls_option
@json_option
def agent(
    address: str, labels: tuple[str, ...], backends: tuple[str, ...], json_file: str | None, **options: Any
) -> None:
    """Offer this machine's devices and backends to a scheduler.

    \b
    Example:
      jitlap agent lab.example.com:8786 --tls lab/agent.pem --label mi250 --slots rocm
    """
    from jitlap.api.cluster import agent as job
    from jitlap.cli.output import Output
    from jitlap.report.layout import show
    from jitlap.suite.flags import names

    output = Output(json_file)

    def announce(news: str) -> None:
        output.json({"news": news})
        show(output.console, news)

    job(address, labels=names(labels), backends=names(backends), on_news=announce, **options)


@click.command()
@click.argument("address")
@tls_option
@json_option
def agents(address: str, tls: str | None, json_file: str | None) -> None:
    """List a cluster's agents, and what each offers.

    \b
    Example:
      jitlap agents lab.example.com:8786 --tls lab/client.pem
    """
    from jitlap.api.cluster import list_agents
    from jitlap.cli.output import Output
    from jitlap.report import words
    from jitlap.report.layout import show

    output, joined = Output(json_file), list_agents(address, tls=tls)
    output.json({"agents": joined})
    for member in joined:
        show(
            output.console, f"{member.name}: ", f"{words.count(member.slots, 'slot')}; {words.machine(member.machine)}"
        )
        show(output.console, "  ", ", ".join(member.offers))
    show(output.console, words.count(len(joined), "agent"))


@click.command()
@click.argument("folder", shell_complete=completion.files)
@click.option("--days", type=int, default=1095, show_default=True, help="How long they hold.")
@json_option
def certificates(folder: str, days: int, json_file: str | None) -> None:
    """Make the files with which a scheduler, its agents and its clients know each other.

    \b
    Example:
      jitlap certificates lab
    """
    from jitlap.cli.output import Output
    from jitlap.pipeline.cluster.certificates import make_certificates
    from jitlap.report.layout import show

    output, files = Output(json_file), list(map(str, make_certificates(folder, days=days)))
    output.json({"files": files})
    show(output.console, f"Wrote {', '.join(files)}. Each lets its holder run code on every agent, so keep them secret")
