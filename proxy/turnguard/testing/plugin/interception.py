"""Puts a watcher under every client of the SDK, whenever and by whomever it was made.

Middleware would have to be added as a client is made. A test could see it there, add its own
after it, or make the client before we load. So this wraps the one method beneath all middleware.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import anthropic
import pytest
from anthropic._base_client import AsyncAPIClient, SyncAPIClient

from turnguard.inprocess.watcher import Attempt, Watcher

_METHOD = "_attempt_request"


def intercept(patch: pytest.MonkeyPatch, current_watcher: Callable[[], Watcher]) -> None:
    send, send_async = (getattr(kind, _METHOD, None) for kind in (SyncAPIClient, AsyncAPIClient))
    if send is None or send_async is None:
        raise pytest.UsageError(f"--turnguard does not know anthropic {anthropic.__version__}")

    def begin(client: Any, options: Any) -> Callable[[object, bool], None]:
        # The client's come first, so that the call's replace them.
        layers = (client.default_headers, options.headers or {})
        headers = {name.lower(): value for layer in layers for name, value in layer.items()}
        attempt = Attempt(options.method, options.url, headers, options.json_data)
        watcher = current_watcher()
        return partial(watcher.follow, watcher.check(attempt))

    @wraps(send)
    def watched(client: Any, options: Any, **rest: Any) -> Any:
        __tracebackhide__ = True
        follow = begin(client, options)
        sent = send(client, options, **rest)
        follow(sent[0], rest.get("stream", False))
        return sent

    @wraps(send_async)
    async def watched_async(client: Any, options: Any, **rest: Any) -> Any:
        __tracebackhide__ = True
        follow = begin(client, options)
        sent = await send_async(client, options, **rest)
        follow(sent[0], rest.get("stream", False))
        return sent

    patch.setattr(SyncAPIClient, _METHOD, watched)
    patch.setattr(AsyncAPIClient, _METHOD, watched_async)
