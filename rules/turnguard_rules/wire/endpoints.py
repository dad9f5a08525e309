"""Recognises Messages API requests by URL. Each provider's routes are in a file listed here."""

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
