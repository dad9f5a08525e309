"""A fake API that answers from a script."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from aiohttp import web
from multidict import CIMultiDictProxy

from turnguard.base.listening import listen
from turnguard.testing.replies import events, new_id
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.wire.body import json_or_none

Handler = Callable[[web.Request], Awaitable[web.StreamResponse | Object]]
Step = Object | web.StreamResponse | Handler
"""A message, streamed if the request asks for that; a response; or a function for either."""


@dataclass(frozen=True, slots=True)
class ReceivedRequest:
    method: str
    target: str
    headers: CIMultiDictProxy[str]
    data: bytes

    @property
    def body(self) -> Object:
        return as_object(json_or_none(self.data))


def error(
    status: int, message: str, kind: str = "invalid_request_error", **fields: object
) -> web.Response:
    envelope = {"type": "error", "error": {"type": kind, "message": message, **fields}}
    return web.json_response(envelope, status=status, headers={"request-id": new_id("req")})


def whole(reply: Object, headers: Mapping[str, str] = {}) -> web.Response:
    return web.json_response(reply, headers={"request-id": new_id("req"), **headers})


async def stream(
    request: web.Request, chunks: Iterable[bytes], headers: Mapping[str, str] = {}
) -> web.StreamResponse:
    own = {"request-id": new_id("req"), "content-type": "text/event-stream"}
    response = web.StreamResponse(headers={**own, **headers})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    return response


class ScriptedAPI:
    """Accepts any request, unlike `MockAPI`, which rejects broken turns."""

    def __init__(self) -> None:
        self.url = ""
        self.received: list[ReceivedRequest] = []
        self.keeps_requests = True
        self.otherwise: Step | None = None
        """The answer once the script has run out."""
        self._script: deque[Step] = deque()

    def will_answer(self, *steps: Step) -> None:
        self._script += steps

    @asynccontextmanager
    async def running(self, port: int = 0) -> AsyncIterator[Self]:
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:(?s:.*)}", self._answer)
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_field_size=1 << 20,
            shutdown_timeout=0.1,
        )
        async with listen(runner, "127.0.0.1", port) as self.url:
            yield self

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        received = await self._receive(request)
        reply = await self._next_step(request)
        if isinstance(reply, web.StreamResponse):
            return reply
        return await stream(request, events(reply)) if received.body.get("stream") else whole(reply)

    async def _receive(self, request: web.Request) -> ReceivedRequest:
        received = ReceivedRequest(
            request.method, request.raw_path, request.headers, await request.read()
        )
        if self.keeps_requests:
            self.received.append(received)
        return received

    async def _next_step(self, request: web.Request) -> Object | web.StreamResponse:
        step = self._script.popleft() if self._script else self.otherwise
        if step is None:
            return error(400, "The script has no answer left.")
        return await step(request) if callable(step) else step
