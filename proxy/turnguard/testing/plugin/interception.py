"""Watches every request of `httpx` and `httpx2`, whenever and by whomever the client was made.

Each version of the SDK, its cloud clients and LiteLLM all end in these clients' public `send`.
Tools that mock HTTP replace the transport, which lies beneath that method.
"""

from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytest

from turnguard.inprocess.watcher import Watcher
from turnguard_rules.wire.endpoints import match

if TYPE_CHECKING:
    import httpx2

HTTP_LIBRARIES = ("httpx", "httpx2")


def intercept(patch: pytest.MonkeyPatch, current_watcher: Callable[[], Watcher]) -> None:
    def begin(request: "httpx2.Request") -> Callable[["httpx2.Response"], None]:
        if (data := _messages_body(request)) is None:
            return lambda response: None
        watcher, target = current_watcher(), request.url.raw_path.decode()
        exchange = watcher.check(request.method, target, request.headers, lambda: data)
        return partial(watcher.follow, exchange)

    # This is a set because a program can make `httpx` an alias of `httpx2`.
    for library in {import_module(name) for name in HTTP_LIBRARIES if find_spec(name)}:
        patch.setattr(library.Client, "send", _watched(library.Client.send, begin))
        patch.setattr(library.AsyncClient, "send", _watched_async(library.AsyncClient.send, begin))


def _messages_body(request: "httpx2.Request") -> bytes | None:
    """Returns the body of a Messages API request, unless reading it would consume a stream."""
    try:
        route, data = match(request.method, request.url.raw_path.decode()), request.content
    except (AttributeError, RuntimeError, TypeError):  # It is a test's stand-in, or it streams.
        return None
    if route is None or "content-encoding" in request.headers:
        return None
    # The application under test may have a /messages path of its own.
    is_marked = route.model or "anthropic-version" in request.headers
    return data if is_marked or (b'"max_tokens"' in data and b'"messages"' in data) else None


def _watched(send: Callable[..., Any], begin: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def watched(client: object, request: object, *more: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        follow = begin(request)
        follow(response := send(client, request, *more, **options))
        return response

    return watched


def _watched_async(send: Callable[..., Any], begin: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    async def watched(client: object, request: object, *more: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        follow = begin(request)
        follow(response := await send(client, request, *more, **options))
        return response

    return watched
