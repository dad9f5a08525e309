"""Vertex AI's routes, which name the model."""

import re
from urllib.parse import unquote

from turnguard_rules.wire.route import Endpoint, Route

_PATH = re.compile(r"/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)$")


def route(path: str) -> Route | None:
    if (found := _PATH.search(unquote(path))) is None:
        return None
    is_count = found[1] == "count-tokens"
    return Route(Endpoint.COUNT_TOKENS) if is_count else Route(Endpoint.MESSAGES, found[1])
