"""The lists of incidents, exchanges and conversations."""

import math
from dataclasses import replace
from http import HTTPStatus
from typing import get_args

from aiohttp import web

from turnguard.base.record import Action, Outcome, Record
from turnguard.explain.report import VERDICTS
from turnguard.pipeline.custom.pages import KNOWN_RULES
from turnguard.store.filter import Filter
from turnguard.viewer import filters
from turnguard.viewer.visit import Visit, page
from turnguard_rules import Severity

ROWS_PER_PAGE = 50
MENUS = {
    "severity": [severity.value for severity in Severity],
    "outcome": list(get_args(Outcome)),
    "action": list(get_args(Action)),
    "verdict": list(VERDICTS),
    "since": ["15m", "1h", "24h", "7d"],
}
# `flagged` is not listed, because the list of exchanges has a checkbox for it.
_FILTERS = (*filters.TEXTS, *filters.TIMES, filters.UNTAGGED, "checked", "would_block", "accepted")


def incidents(visit: Visit) -> web.Response:
    listing = _Listing(visit)
    rows, total = visit.reader.counted_incidents(listing.where, ROWS_PER_PAGE, listing.offset)
    return listing.render("incidents.html", rows, [r.latest for r in rows], total, flagged=True)


def exchanges(visit: Visit) -> web.Response:
    listing = _Listing(visit)
    rows = visit.reader.newest(listing.where, ROWS_PER_PAGE, listing.offset)
    return listing.render("exchanges.html", rows, rows, visit.reader.count(listing.where))


def conversations(visit: Visit) -> web.Response:
    listing = _Listing(visit)
    rows, total = visit.reader.conversations(listing.where, ROWS_PER_PAGE, listing.offset)
    return listing.render("conversations.html", rows, [], total)


def news(visit: Visit) -> web.Response:
    """Answers a page's poll: 410 if the page is stale, or else the number of new exchanges."""
    # Sequence numbers restart in a new store, so only an exchange's id shows a replaced store.
    if (shown := visit.text("shown")) and visit.reader.get(shown) is None:
        return web.Response(status=HTTPStatus.GONE)
    if (after := visit.number("after")) is None:
        return web.json_response({"count": 0})
    where = replace(filters.filter_of(visit), until=None, after=after)
    tags = visit.reader.tags() if visit.reader.latest_sequence() > after else []
    return web.json_response({"count": visit.reader.count(where), "tags": tags})


class _Listing:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        # Read this before the rows, so that the poll reports anything stored in between.
        self._sequence = visit.reader.latest_sequence()
        self.where = filters.filter_of(visit)
        self._number = visit.number("page") or 1
        self.offset = (self._number - 1) * ROWS_PER_PAGE

    def _calling(self) -> int:
        """Counts the exchanges that call the searched-for tool, and do not merely offer it."""
        name = self.where.search
        is_a_name = name and " " not in name and not self.where.call
        return self._visit.reader.count(replace(self.where, call=name)) if is_a_name else 0

    def render(
        self, template: str, rows: object, records: list[Record], total: int, flagged: bool = False
    ) -> web.Response:
        visit = self._visit
        # Later pages stop at what is stored now, or each new exchange would push their rows along.
        until = visit.number("until") or self._sequence
        only_flagged = 1 if flagged or self.where.flagged else None
        newest = visit.newest_id()
        search, ids = self.where.search, [record["id"] for record in records]
        menus = {"rule": sorted(KNOWN_RULES)} | MENUS | {"tag": visit.reader.tags()}
        return page(
            template,
            visit=visit,
            rows=rows,
            total=total,
            number=self._number,
            pages=math.ceil(total / ROWS_PER_PAGE),
            link_to=lambda number: visit.link(page=number, until=until),
            menus=menus,
            chips=filters.labels(visit, (name for name in _FILTERS if name not in menus)),
            calling=self._calling(),
            losses=visit.reader.losses(self.where) if self.where.since else [],
            time_label=filters.time_label,
            exchange_at=filters.exchange_at,
            excerpts=visit.reader.excerpts(ids, search) if search else {},
            bad_times=filters.bad_times(visit),
            is_filtered=replace(self.where, until=None) != Filter(),
            is_empty=not self._sequence,
            news=visit.link("/news", after=self._sequence, flagged=only_flagged, shown=newest),
        )
