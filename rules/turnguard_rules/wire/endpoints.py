"""Recognises Messages API requests by URL. Each provider's routes are in a file listed here."""

import re
from functools import lru_cache

from turnguard_rules.wire import anthropic, bedrock, vertex
from turnguard_rules.wire.route import Route

_PROVIDERS = (anthropic.route, bedrock.route, vertex.route)


@lru_cache(maxsize=64)
def match(method: str, url: str) -> Route | None:
    """Matches on the end of the path, because gateways add prefixes of their own."""
    if method.upper() != "POST":
        return None
    path = url.partition("?")[0].rstrip("/")
    return next(filter(None, (provider(path) for provider in _PROVIDERS)), None)


# The keys serve as metric labels, so they must never come from a request.
_APIS = {
    "/converse": "/converse(-stream)?",
    "/chat/completions": "/chat/completions",
    "/completions": "/complet(e|ions)",
    "/responses": "/responses",
    "/invoke": "/model/.*/invoke(-with-response-stream)?",
    ":generateContent": ":(generate|streamGenerate)Content",
    ":rawPredict": "(?<!/count-tokens):(raw|streamRaw)Predict",
    "/messages": "/messages",
}
_PATTERNS = {name: re.compile(f"{pattern}/?$") for name, pattern in _APIS.items()}


def other_api(method: str, url: str) -> str | None:
    """Returns a short name for the API. Call it only if `endpoints.match` found no route."""
    path = url.partition("?")[0]
    found = (name for name, pattern in _PATTERNS.items() if pattern.search(path))
    return next(found, None) if method.upper() == "POST" else None
