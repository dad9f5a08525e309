"""The routes of Anthropic's own API, which Foundry, Mantle and gateways also serve."""

from turnguard_rules.wire.route import Endpoint, Route

_BY_ENDING = {
    "": Route(Endpoint.MESSAGES),
    "/count_tokens": Route(Endpoint.COUNT_TOKENS),
    "/batches": Route(Endpoint.BATCH),
}


def route(path: str) -> Route | None:
    # The Vercel AI SDK leaves /v1 to its base URL.
    _, found, ending = (f"/v1{path}" if path == "/messages" else path).rpartition("/v1/messages")
    return _BY_ENDING.get(ending) if found else None
