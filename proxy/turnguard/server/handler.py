"""The path of one request: read, check, relay, save the turn, record."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass, field

import orjson
from aiohttp import hdrs, web

from turnguard.pipeline.exchange import Exchange, Refusal
from turnguard.pipeline.steps import Pipeline
from turnguard.recorder.client import Recorder
from turnguard.server.checks import Checks
from turnguard.server.http.byte_budget import Budget, Lease
from turnguard.server.http.drain import OpenRequests
from turnguard.server.http.errors import NotSentError, ProxyError
from turnguard.server.http.relay import end_to_end, relay
from turnguard.server.http.request_body import Body, read_body, unread_body
from turnguard.server.http.upstream import Upstream, target_of
from turnguard.server.response_copy import ResponseCopy
from turnguard_rules.wire import endpoints
from turnguard_rules.wire.route import Endpoint

# The API's own limits.
MESSAGES_LIMIT = 128 << 20
BATCH_LIMIT = 256 << 20

Checking = asyncio.Task[None] | None


@dataclass(frozen=True, slots=True)
class Handler:
    pipeline: Pipeline
    checks: Checks
    upstream: Upstream
    recorder: Recorder
    max_wait: float
    """How long a response waits for checks that could not have stopped its request."""
    open_requests: OpenRequests = field(default_factory=OpenRequests)
    budget: Budget = field(default_factory=Budget)
    finishing: set[asyncio.Task[None]] = field(default_factory=set)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        route = endpoints.match(request.method, self.upstream.target(request))
        headers = list(request.headers.items())
        exchange = self.pipeline.begin(request.method, target_of(request), headers, route)
        leases = ExitStack()
        inbound, outbound = (leases.enter_context(Lease(self.budget)) for _ in range(2))
        checking: Checking = None
        try:
            with self.open_requests:
                body = await _read(request, exchange, inbound)
                checks_first = body.too_large or self.pipeline.may_intervene(exchange)
                if route:
                    # A task of its own, so that it goes on if the client leaves.
                    checking = asyncio.create_task(self._check(exchange, body, checks_first))
                    if checks_first:
                        await asyncio.shield(checking)
                if exchange.refusal is None:
                    return await self._forward(request, exchange, body, checking, outbound)
        except ProxyError as error:
            is_block = isinstance(error, NotSentError)
            exchange.refusal = Refusal(error.status, str(error), is_block=is_block)
            await self._wait_for(checking)
        except asyncio.CancelledError:
            exchange.response.client_left()
            raise
        finally:
            exchange.total_seconds = exchange.elapsed()
            self.finishing.add(
                task := asyncio.create_task(self._record(exchange, checking, leases))
            )
            task.add_done_callback(self.finishing.discard)
        status, own_headers, answer = exchange.refusal_response()
        return web.Response(status=status, headers=own_headers, body=orjson.dumps(answer))

    async def finish(self, timeout: float) -> None:
        """Waits until the exchanges that have ended are with the recorder."""
        if self.finishing:
            await asyncio.wait(self.finishing, timeout=timeout)

    async def _check(self, exchange: Exchange, body: Body, checks_first: bool) -> None:
        if not checks_first:
            # This lets aiohttp write the request, so that the upstream works while we check.
            await asyncio.sleep(0)
        await self.checks.of_request(exchange, body)

    async def _forward(
        self, request: web.Request, exchange: Exchange, body: Body, checking: Checking, lease: Lease
    ) -> web.StreamResponse:
        async def save_turn(is_last_chunk: bool) -> None:
            # After the last chunk, `_record` saves it before the event loop can read a follow-up.
            may_wait = is_last_chunk and not self.checks.must_store_turn(exchange)
            if checking and checking.done() and not may_wait:
                await self.checks.of_response(exchange)

        headers = end_to_end(request.headers)
        if exchange.edited:
            headers.popall(hdrs.CONTENT_ENCODING, None)
            headers.popall(hdrs.CONTENT_LENGTH, None)
        with await self.upstream.send(request, headers, exchange.edited or body.sent) as answer:
            exchange.first_byte_seconds = exchange.elapsed()
            # The response's headers name the findings.
            await self._wait_for(checking)
            copy = ResponseCopy(exchange, answer.head, lease, save_turn, self.pipeline.on_fault)
            response = exchange.response
            response.problem = response.problem or self.upstream.explain(request, response.status)
            return await relay(answer, request, exchange.own_headers(), copy)

    async def _wait_for(self, checking: Checking) -> None:
        if checking and not checking.done():
            await asyncio.wait([checking], timeout=self.max_wait)

    async def _record(self, exchange: Exchange, checking: Checking, leases: ExitStack) -> None:
        try:
            with leases:
                if checking:
                    await checking
                if not exchange.is_response_checked:
                    await self.checks.of_response(exchange)
        except Exception as fault:  # noqa: BLE001 - the exchange is still worth a record
            self.pipeline.on_fault("checks", fault)
        self.recorder.submit(exchange)


async def _read(request: web.Request, exchange: Exchange, lease: Lease) -> Body:
    if exchange.route is None:
        return unread_body(request)
    limit = BATCH_LIMIT if exchange.endpoint is Endpoint.BATCH else MESSAGES_LIMIT
    return await read_body(request, limit, lease)
