"""Fills the templates. Every value is escaped, and a page may run no script but the dashboard's own."""

import base64
import functools
import hashlib
import importlib.util
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from jitlap import __version__, jobs
from jitlap.dashboard import marks
from jitlap.record.changes import Change
from jitlap.record.metrics import costs
from jitlap.record.units import format_bytes, format_seconds, format_value
from jitlap.report import words
from jitlap.text.printable import printable_lines

ASSETS = ("dashboard.css", "page.js", "filters.js", "charts.js", "series.js", "compare.js", "verdicts.js", "plotly.js")


@functools.cache
def asset(name: str) -> str:
    if name != "plotly.js":
        return (Path(__file__).parent / "static" / name).read_text("utf-8")
    spec = importlib.util.find_spec("plotly")  # importing it would take longer than reading its script
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def key(run_id: str) -> str:
    """The name of a run's page. An imported run's id can be any text."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,79}", run_id):
        return run_id
    return f"_{hashlib.sha256(run_id.encode(errors='replace')).hexdigest()[:20]}"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(**values)


def inlined(scripts: list[str]) -> dict[str, Any]:
    """What a page needs to stand alone."""
    texts = [re.sub(r"<(?=/script|!--)", r"\\x3C", asset(name), flags=re.IGNORECASE) for name in scripts]
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return {"style": Markup(asset("dashboard.css")), "scripts": list(map(Markup, texts)), "allowed": allowed}


def _finalize(value: object) -> object:
    if value is None:
        return ""
    return printable_lines(value) if type(value) is str and not value.isprintable() else value


def _when(time: datetime | None, form: str = "%Y-%m-%d %H:%M") -> Markup:
    if time is None:
        return Markup("")
    time = time.astimezone(UTC) if time.tzinfo else time
    return Markup(f'<time datetime="{time.isoformat()}" title="{time:%Y-%m-%d %H:%M} UTC">{time:{form}}</time>')


def _state(change: Change) -> str:
    return "improved" if change.state == "open" and not change.is_open else change.state


def _span(seconds: float) -> str:
    return f"{seconds / 86_400:.0f} days" if seconds >= 2 * 86_400 else words.duration(seconds)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent / "templates", *jobs.__path__]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"words": words, "marks": marks, "costs": costs(), "version": __version__}
    environment.filters |= {"seconds": format_seconds, "bytes": format_bytes, "value": format_value, "key": key}
    environment.filters |= {"when": _when, "span": _span, "count": words.count, "commas": "{:,}".format}
    environment.filters["state"] = _state
    return environment
