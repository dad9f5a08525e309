"""The lists of incidents and of exchanges."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import get_args

from aiohttp import web

from turnguard.base.record import Action, Outcome, Record
from turnguard.config.units import parse_duration
from turnguard.explain.report import VERDICTS
from turnguard.store.filter import Filter
from turnguard.viewer.pages import page
from turnguard.viewer.visit import Visit
from turnguard_rules import RULES, Severity

ROWS_PER_PAGE = 50
MENUS = {
    "rule": sorted(RULES),
    "severity": [severity.value for severity in Severity],
    "outcome": list(get_args(Outcome)),
    "action": list(get_args(Action)),
    "verdict": list(VERDICTS),
    "since": ["15m", "1h", "24h", "7d"],
}


def incidents(visit: Visit) -> web.Response:
    listing = _Listing(visit)
    rows, total = visit.reader.counted_incidents(listing.where, ROWS_PER_PAGE, listing.offset)
    return listing.render("incidents.html", rows, [r.latest for r in rows], total, flagged=True)


def exchanges(visit: Visit) -> web.Response:
    listing = _Listing(visit)
    rows = visit.reader.newest(listing.where, ROWS_PER_PAGE, listing.offset)
    return listing.render("exchanges.html", rows, rows, visit.reader.count(listing.where))


def news(visit: Visit) -> web.Response:
    """Whether a page still stands, and how many matching exchanges have been stored since."""
    # Sequences start again in a new store, so only an exchange's id can tell it from the old.
    if (shown := visit.text("shown")) and visit.reader.get(shown) is None:
        return web.Response(status=HTTPStatus.GONE)
    if (after := visit.number("after")) is None:
        return web.json_response({"count": 0})
    where = replace(_filter(visit), until=None, after=after)
    tags = visit.reader.tags() if visit.reader.latest_sequence() > after else []
    return web.json_response({"count": visit.reader.count(where), "tags": tags})


class _Listing:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        # Before the rows are read, so that nothing can be stored unnoticed between the two.
        self._sequence = visit.reader.latest_sequence()
        self.where = _filter(visit)
        self._number = visit.number("page") or 1
        self.offset = (self._number - 1) * ROWS_PER_PAGE

    def render(
        self, template: str, rows: object, records: list[Record], total: int, flagged: bool = False
    ) -> web.Response:
        visit = self._visit
        # Later pages stop at what is stored now, or each new exchange would push their rows along.
        until = visit.number("until") or self._sequence
        only_flagged = 1 if flagged or self.where.flagged else None
        newest = next((record["id"] for record in visit.reader.newest(Filter(), 1)), None)
        search, ids = self.where.search, [record["id"] for record in records]
        return page(
            template,
            visit=visit,
            rows=rows,
            total=total,
            number=self._number,
            pages=math.ceil(total / ROWS_PER_PAGE),
            link_to=lambda number: visit.link(page=number, until=until),
            menus=MENUS | {"tag": visit.reader.tags()},
            excerpts=visit.reader.excerpts(ids, search) if search else {},
            is_since_bad=bool(visit.text("since")) and self.where.since is None,
            is_filtered=replace(self.where, until=None) != Filter(),
            is_empty=not self._sequence,
            news=visit.link("/news", after=self._sequence, flagged=only_flagged, shown=newest),
        )


def _filter(visit: Visit) -> Filter:
    since = None
    with suppress(ValueError):
        since = max(time.time() - parse_duration(visit.text("since")), 0)
    return Filter(
        flagged=bool(visit.number("flagged")),
        rule=visit.text("rule") or None,
        severity=visit.text("severity") or None,
        action=visit.text("action") or None,
        outcome=visit.text("outcome") or None,
        tag=visit.text("tag") or None,
        verdict=visit.text("verdict") or None,
        conversation=visit.text("conversation") or None,
        incident=visit.text("incident") or None,
        since=since,
        until=visit.number("until") or None,
        search=visit.text("q"),
    )
