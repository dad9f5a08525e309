"""Loads the templates and the static files."""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from turnguard.base.output import escape_controls
from turnguard.base.record import has_failed, iso_time
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain import words
from turnguard.explain.change_lines import change_lines
from turnguard.explain.faults import REJECTED, faults_of, leading_fault, shown_faults
from turnguard.explain.history import headline
from turnguard.explain.values import preview
from turnguard.render.html import truncation


@dataclass(frozen=True, slots=True)
class Asset:
    content_type: str
    text: str
    url: str


def _asset(name: str, content_type: str) -> tuple[str, Asset]:
    text = (files("turnguard.render.html") / "static" / name).read_text(encoding="utf-8")
    version = sha256(text.encode()).hexdigest()[:8]
    return name, Asset(content_type, text, f"/static/{name}?v={version}")


ASSETS = dict(
    [
        _asset("viewer.css", "text/css"),
        _asset("viewer.js", "text/javascript"),
        _asset("icon.svg", "image/svg+xml"),
    ]
)


@cache
def templates(live: bool) -> Environment:
    """`live` is False for an export, which has no server to link to."""
    environment = Environment(
        loader=PackageLoader("turnguard.render.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        live=live,
        assets=ASSETS,
        REJECTED=REJECTED,
        words=words,
        counted=counted,
        has_failed=has_failed,
        faults_of=faults_of,
        leading_fault=leading_fault,
        shown_faults=shown_faults,
        headline=headline,
        change_lines=change_lines,
        cut=truncation.cut,
        diff_rows=truncation.diff_rows,
    )
    environment.filters.update(
        short=lambda id: id[:SHORT_ID],
        thousands="{:,}".format,
        percent=_percent,
        iso_time=iso_time,
        preview=preview,
        with_code=_with_code,
    )
    return environment


def _visible(value: object) -> object:
    """Spells out the characters that would hide or reorder the text around them."""
    is_raw_text = isinstance(value, str) and not isinstance(value, Markup)
    return escape_controls(str(value).replace("\r\n", "\n")) if is_raw_text else value


def _percent(share: float) -> str:
    """Formats a percentage without ever rounding to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def _with_code(sentence: str) -> Markup:
    """Escapes a sentence, and renders the parts in `backticks` as code."""
    parts = re.split(r"`([^`]+)`", escape_controls(sentence))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts)
    )


def trusted_markdown(text: str) -> Markup:
    """Renders turnguard's own Markdown. Never pass it logged content."""
    return Markup(MarkdownIt("commonmark", {"html": False}).enable("table").render(text))
