"""The table of export formats, and the HTML export, which is a single file with no script."""

import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from markupsafe import Markup

from turnguard.explain.exchange_view import ExchangeView
from turnguard.explain.selection import Selection
from turnguard.explain.timeline import Timeline
from turnguard.explain.words import why_it_matters
from turnguard.render.html.lanes import Lanes
from turnguard.render.html.templating import ASSETS, templates, trusted_markdown
from turnguard.render.jsonl import minimal, selected
from turnguard.render.markdown import markdown
from turnguard.store.reader import Reader


def html(reader: Reader, selection: Selection) -> Iterator[bytes]:
    record = selection.record
    view = ExchangeView(reader, record)
    steps = Timeline(reader, record["conversation"]).steps_of(selection.ids)
    style = ASSETS["viewer.css"].text
    page = templates(live=False).get_template("export.html")
    yield page.render(
        record=record,
        view=view,
        left_out=selection.note,
        manual=trusted_markdown(why_it_matters(view.fault["rule"]) if view.fault else ""),
        steps=steps,
        lanes=Lanes(steps, max_items=sys.maxsize),
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    ).encode()


@dataclass(frozen=True, slots=True)
class Format:
    write: Callable[[Reader, Selection], Iterator[bytes]]
    suffix: str


FORMATS = {
    "jsonl": Format(selected, "jsonl"),
    "minimal": Format(minimal, "minimal.jsonl"),
    "markdown": Format(markdown, "md"),
    "html": Format(html, "html"),
}
