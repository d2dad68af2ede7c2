import click

import jitlap
from jitlap.cli.options import answers
from jitlap.cli.output import Output


@click.command()
@click.option("--clear", is_flag=True, help="Remove every bundle that is not in use.")
@answers
def cache(out: Output, clear: bool) -> None:
    """Show or empty the cache of built and exported models.

    JITLAP_CACHE names its folder, and JITLAP_CACHE_LIMIT its size.

    \b
    Example:
      jitlap cache --clear
    """
    from jitlap.record.units import format_bytes
    from jitlap.report.words import count

    usage = out.json(jitlap.cache_usage(clear=clear))
    sizes = f"{format_bytes(usage.size)} of {format_bytes(usage.limit)}"
    out.say(f"{usage.folder}: {count(usage.bundles, 'bundle')}, {sizes}")
