"""The list of issues, and the page of a single issue."""

from dataclasses import replace

from aiohttp import web

from turnguard.base.errors import UserError
from turnguard.explain.issues import find_issue_id, get_issue, list_issues, with_examples
from turnguard.explain.trends import issue_over_time, releases_by_tag
from turnguard.render.html.chart import Chart
from turnguard.store.issues import KINDS
from turnguard.viewer.lists import ROWS_PER_PAGE
from turnguard.viewer.rules import rule_html
from turnguard.viewer.visit import NotFoundError, Visit
from turnguard.viewer.window import window_of, window_page

LATEST_EXCHANGES = 5


def index(visit: Visit) -> web.Response:
    window = window_of(visit)
    issues = list_issues(visit.reader, window.where)
    if visit.number("new"):
        issues = [issue for issue in issues if issue.is_new]
    shown, number, pages = visit.paginate(issues, ROWS_PER_PAGE)
    return window_page(
        "issues.html",
        visit,
        window,
        issues=with_examples(visit.reader, shown, window.where),
        total=len(issues),
        number=number,
        pages=pages,
    )


def detail(visit: Visit) -> web.Response:
    reader = visit.reader
    try:
        id = find_issue_id(reader, visit.id)
    except UserError as error:
        raise NotFoundError(str(error)) from error
    window = window_of(visit)
    where = replace(window.where, issue=id)
    if (issue := get_issue(reader, id, where)) is None:
        return window_page("issue.html", visit, window, id=id, issue=None)
    tag = issue.tag or ""
    return window_page(
        "issue.html",
        visit,
        window,
        id=id,
        issue=issue,
        where=where,
        chart=Chart(window.since, window.before, window.step),
        points=issue_over_time(reader, where, window.step),
        releases=releases_by_tag(reader, tag).get(tag, []),
        latest=reader.newest(where, LATEST_EXCHANGES),
        is_rule=issue.rule not in KINDS,
        manual=rule_html(issue.rule),
    )
