"""Templates and their filters."""

import re
import time
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from stopgo.console import escaping, wording
from stopgo.core.evaluator import UNKNOWN_STAKES
from stopgo.core.text import visible
from stopgo.review.summary import stakes_text

Moment = float | str
"""Seconds since the epoch, or ISO 8601."""


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(html(template, **values), status)


def html(template: str, **values: Any) -> str:
    return _environment.get_template(template).render({"session": None, "error": None, **values})


def standalone(template: str, **values: Any) -> str:
    """A page for a file, which runs no script and loads nothing."""
    style = Markup(files("stopgo.console").joinpath("static/console.css").read_text(encoding="utf-8"))
    return html(template, style=style, **values)


def file_name(text: str) -> str:
    """Safe in a header and in an archive. A long name loses its middle, and keeps its ending."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip(".-")
    return name if len(name) <= 100 else f"{name[:80]}-{name[-19:]}"


def duration(seconds: float) -> str:
    for unit, size, start in (("days", 86_400, 2 * 86_400), ("h", 3600, 2 * 3600), ("min", 60, 120)):
        if seconds >= start:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


@pass_context
def _when(context: Context, moment: Moment, pattern: str = "%d %b %Y, %H:%M %Z") -> Markup:
    local = _datetime(moment).astimezone(context["zone"])
    return _time(local, local.strftime(pattern))


@pass_context
def _age(context: Context, moment: Moment) -> Markup:
    local = _datetime(moment).astimezone(context["zone"])
    past = time.time() - local.timestamp()
    return _time(local, f"{duration(past)} ago" if past >= 0 else f"in {duration(-past)}")


def _datetime(moment: Moment) -> datetime:
    return datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC)


def _time(local: datetime, text: str) -> Markup:
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(local.isoformat(timespec="seconds"), text)


def _finalize(value: Any) -> Any:
    """Whatever a template prints has its hidden characters spelt out, even where no filter asks for it."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_environment = Environment(
    loader=PackageLoader("stopgo.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "inert": escaping.inert,
    "prose": escaping.prose,
    "url": lambda path, **query: f"{path}?{urlencode(query)}",
    "whole": escaping.whole,
    "preview": escaping.preview,
    "when": _when,
    "age": _age,
    "duration": duration,
    "number": "{:,}".format,
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    "stakes": lambda stakes: stakes_text(None if stakes >= UNKNOWN_STAKES else stakes),
    "words": wording.words_of,
    "shortened": wording.shortened,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "record_url": lambda key: "/record?" + urlencode({"key": key}),
    "run_url": lambda run: "/run?" + urlencode({"name": run}),
}
