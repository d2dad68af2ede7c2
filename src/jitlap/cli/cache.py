import click

from jitlap.cli.options import json_option


@click.command()
@click.option("--clear", is_flag=True, help="Remove every bundle that is not in use.")
@json_option
def cache(clear: bool, json_file: str | None) -> None:
    """Show or empty the cache of built and exported models.

    JITLAP_CACHE names its folder, and JITLAP_CACHE_LIMIT its size.

    \b
    Example:
      jitlap cache --clear
    """
    from jitlap.api.cache import cache_usage
    from jitlap.cli.output import Output
    from jitlap.record.units import format_bytes
    from jitlap.report.layout import show
    from jitlap.report.words import count

    output, usage = Output(json_file), cache_usage(clear=clear)
    output.json(usage)
    sizes = f"{format_bytes(usage.size)} of {format_bytes(usage.limit)}"
    show(output.console, f"{usage.folder}: {count(usage.bundles, 'bundle')}, {sizes}")
