"""The time window of the overview and issue pages, and the template values that they share."""

import math
import time
from dataclasses import dataclass, replace

from aiohttp import web

from turnguard.config.units import parse_duration
from turnguard.explain.trends import step_for
from turnguard.store.counts import RELEASES
from turnguard.store.filter import Filter
from turnguard.viewer import filters
from turnguard.viewer.visit import Visit, page

SPANS = ("1h", "6h", "24h", "7d", "30d")


@dataclass(frozen=True, slots=True)
class Window:
    since: float
    before: float
    step: int
    """This is the number of seconds that one bar of a chart covers."""
    span: str
    """This is one of SPANS, or empty for a custom window."""
    sequence: int
    """This is the store's latest sequence number, read before anything was counted."""
    where: Filter
    """Both ends of the filter are fixed, so that a link gives the same count later on."""


def window_of(visit: Visit) -> Window:
    """Returns the requested window, or else the shortest span that covers all the traffic."""
    asked, span = filters.filter_of(visit), visit.choice("since", SPANS) or ""
    now = math.ceil(time.time() * 1000) / 1000
    before = now if asked.before is None else min(asked.before, now)
    if (since := asked.since) is None:
        firsts = (row["first"] for row in visit.reader.counts(RELEASES, Filter(), ("tag",)))
        since = min(firsts, default=before)
        span = next((each for each in SPANS if before - parse_duration(each) <= since), "")
        since = before - parse_duration(span) if span else since
    since = min(since, before)
    step = step_for(math.floor(before - since))
    if span:
        # The first bar would look like a lull if it covered less than the others.
        since = since // step * step
    where = replace(Filter(tag=asked.tag, release=asked.release), since=since, before=before)
    return Window(since, before, step, span, visit.reader.latest_sequence(), where)


def window_page(template: str, visit: Visit, window: Window, **values: object) -> web.Response:
    own_path = "/overview" if visit.url.path == "/" else visit.url.path
    newest = visit.newest_id()

    def with_tag(path: str, tag: str) -> str:
        return visit.link(path, tag=tag, untagged=None if tag else 1, page=None)

    return page(
        template,
        visit=visit,
        window=window,
        spans=SPANS,
        own_path=own_path,
        link_to=lambda number: visit.link(own_path, page=number),
        with_tag=with_tag,
        address=filters.address,
        replace=replace,
        exchange_at=filters.exchange_at,
        chips=filters.labels(visit, ("tag", filters.UNTAGGED, "release", "new")),
        bad_times=filters.bad_times(visit),
        losses=visit.reader.losses(window.where),
        is_empty=not (window.sequence or visit.reader.losses(Filter())),
        news=visit.link("/news", after=window.sequence, shown=newest, since=None, before=None),
        **values,
    )
