"""The rules' pages. They are the only text that the viewer reads as Markdown."""

from aiohttp import web
from markupsafe import Markup

from turnguard.pipeline.custom.pages import KNOWN_RULES
from turnguard.render.html.templating import trusted_markdown
from turnguard.render.manual import headings, no_such_rule
from turnguard.viewer.visit import NotFoundError, Visit, page

_NOT_LOADED = """\
This is a team's own rule, and its page is in the file that defines it. To read the page here,
start the viewer with `--rule-file FILE`, or with the proxy's `--config`.
"""


def rule_html(id: str) -> Markup:
    """Returns the rule's page as HTML, or nothing for a rule that only a newer proxy has."""
    if id in KNOWN_RULES:
        return trusted_markdown(KNOWN_RULES[id].page)
    return trusted_markdown(_NOT_LOADED if "/" in id else "")


def index(_: Visit) -> web.Response:
    return page("rules.html", groups=headings())


def manual(visit: Visit) -> web.Response:
    if visit.id not in KNOWN_RULES and "/" not in visit.id:
        raise NotFoundError(no_such_rule(visit.id))
    rule = KNOWN_RULES.get(visit.id) or {"id": visit.id, "severity": ""}
    return page("rule.html", rule=rule, manual=rule_html(visit.id))
