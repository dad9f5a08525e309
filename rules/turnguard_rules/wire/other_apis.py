"""Recognises requests to other model APIs, which turnguard relays but cannot check."""

import re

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
