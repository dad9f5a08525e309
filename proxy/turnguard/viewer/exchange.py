"""The two pages of an exchange: the summary at its offending block, and every block."""

from aiohttp import web

from turnguard.base.process import collector_paused
from turnguard.explain.exchange_view import ExchangeView
from turnguard.explain.faults import faults_of
from turnguard.explain.items import Item, history_items, mark, response_items
from turnguard.explain.pairing import pair_exchange
from turnguard.viewer.rules import rule_html
from turnguard.viewer.visit import Visit, page
from turnguard_rules.model.paths import parse_path
from turnguard_rules.model.shape import Json, as_list, as_object

ITEMS_PER_PAGE = 200


def summary(visit: Visit) -> web.Response:
    record = visit.record()
    view = ExchangeView(visit.reader, record, visit.number("finding"))
    manual = rule_html(view.fault["rule"]) if view.fault else ""
    return page("exchange.html", record=record, view=view, manual=manual)


def every_block(visit: Visit) -> web.Response:
    record = visit.record()
    with collector_paused():
        bodies = visit.reader.bodies(record["id"])
        body = bodies["request"]["body"] if bodies else None
        sent = _request_items(record["id"], body)
        received = response_items(record, bodies["response"]["body"]) if bodies else []
    items = sent + received
    mark(items, faults_of(record))
    pair_exchange(as_list(as_object(body).get("messages")), sent, received)
    wanted = parse_path(visit.text("at"))
    found = next((n for n, item in enumerate(items) if item.path[: len(wanted)] == wanted), 0)
    shown, number, pages = visit.paginate(items, ITEMS_PER_PAGE, found)
    return page(
        "request.html",
        record=record,
        items=shown,
        number=number,
        pages=pages,
        link_to=lambda number: visit.link(page=number, at=None),
    )


def _request_items(exchange: str, body: Json) -> list[Item]:
    if not isinstance(body, dict):
        return [] if body is None else [Item.of(exchange, ("body",), "", body)]
    items = []
    messages = as_list(body.get("messages"))
    for name, value in body.items():
        if name in ("tools", "system") and as_list(value):
            items += [Item.of(exchange, (name, n), "", entry) for n, entry in enumerate(value)]
        elif name != "messages" or not messages:
            items.append(Item.of(exchange, (name,), "", value))
    items.sort(key=lambda item: item.path[0] in ("tools", "system"))
    return items + history_items(exchange, messages)
