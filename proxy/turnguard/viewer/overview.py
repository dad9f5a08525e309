"""The first page: each tag's traffic, faults, cost and issues."""

from collections import defaultdict
from dataclasses import dataclass, replace

from aiohttp import hdrs, web

from turnguard.explain.issues import Issue, list_issues
from turnguard.explain.report import MAX_DEAREST, Traffic, traffic_by_tag
from turnguard.explain.trends import Point, Release, releases_by_tag, traffic_over_time
from turnguard.explain.usage import Usage
from turnguard.render.html.chart import Chart
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard.viewer.filters import SWITCHES, TEXTS
from turnguard.viewer.visit import Visit
from turnguard.viewer.window import window_of, window_page

TAGS_PER_PAGE = 10
_LIST_PARAMETERS = frozenset({*SWITCHES, *TEXTS, "since", "until", "page", "q"})


@dataclass(frozen=True, slots=True)
class Service:
    tag: str
    """This is empty for untagged requests."""
    where: Filter
    traffic: Traffic
    points: list[Point]
    releases: list[Release]
    issues: list[Issue]

    @property
    def new_issues(self) -> int:
        return sum(issue.is_new for issue in self.issues)


def home(visit: Visit) -> web.Response:
    """Serves the overview, or redirects to the incident list if the URL has a list's filters."""
    if _LIST_PARAMETERS.isdisjoint(visit.url.query):
        return overview(visit)
    return web.Response(status=303, headers={hdrs.LOCATION: visit.link("/incidents")})


def overview(visit: Visit) -> web.Response:
    reader, window = visit.reader, window_of(visit)
    where = window.where
    points = traffic_over_time(reader, where, window.step)
    releases = releases_by_tag(reader, where.tag)
    issues = defaultdict[str, list[Issue]](list)
    for issue in list_issues(reader, where):
        issues[issue.tag or ""].append(issue)
    services = [
        Service(t, replace(where, tag=t), own, points.get(t, []), releases.get(t, []), issues[t])
        for t, own in traffic_by_tag(reader, where).items()
    ]
    # The sort is stable, so the busiest come first among the rest.
    services.sort(key=lambda service: not service.new_issues)
    shown, number, pages = visit.paginate(services, TAGS_PER_PAGE)
    return window_page(
        "overview.html",
        visit,
        window,
        services=services,
        shown=shown,
        # This query is the slowest, so it runs only on the page of a single tag.
        dearest={} if where.tag is None else _dearest(visit.reader, where),
        number=number,
        pages=pages,
        chart=Chart(window.since, window.before, window.step),
    )


def _dearest(reader: Reader, where: Filter) -> dict[str, Usage]:
    rows = reader.dearest_conversations(where, MAX_DEAREST)
    return {row["conversation"]: Usage.of([row]) for row in rows}
