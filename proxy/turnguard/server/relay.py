"""Moves bytes between the client and the upstream. It knows nothing of JSON."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Protocol

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict, MultiMapping

from turnguard.server.answers import Refusal
from turnguard.server.upstream import Upstream

# These describe one connection, not the message. We have already answered any Expect.
_PER_HOP = frozenset(
    {
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
# Chunks read ahead of a slow client. Beyond this, TCP makes the upstream wait.
READ_AHEAD = 4

_NOT_FROM_UPSTREAM = web.ResponseKey("not_from_upstream", list)
_RESPONSE_DEFAULTS = (hdrs.SERVER, hdrs.CONTENT_TYPE, hdrs.DATE)


class Observer(Protocol):
    """Sees a copy of the response. It must not raise."""

    def begin(self, status: int, headers: MultiMapping[str]) -> None: ...

    async def see(self, chunk: bytes, last: bool) -> None:
        """The chunk is released to the client once this returns."""

    def broke(self, reason: str) -> None: ...


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    named = {
        n.strip().lower() for line in headers.getall(hdrs.CONNECTION, ()) for n in line.split(",")
    }
    kept: CIMultiDict[str] = CIMultiDict()
    spelling: dict[str, str] = {}
    for name, value in headers.items():
        lower = name.lower()
        if lower not in _PER_HOP and lower not in named:
            # aiohttp keeps only the last of repeated headers that differ in case.
            kept.add(spelling.setdefault(lower, name), value)
    return kept


async def drop_default_headers(_: web.Request, response: web.StreamResponse) -> None:
    """For `on_response_prepare`, the first moment that aiohttp's additions can be undone."""
    for name in response.get(_NOT_FROM_UPSTREAM, ()):
        response.headers.pop(name, None)


async def relay(
    upstream: Upstream,
    request: web.Request,
    headers: CIMultiDict[str],
    body: bytes | AsyncIterator[bytes] | None,
    added: Mapping[str, str],
    observer: Observer,
) -> web.StreamResponse:
    """Raises Refusal if the upstream gives no answer. It is never asked twice."""
    try:
        answer = await upstream.send(request, headers, body)
    except aiohttp.SocketTimeoutError:
        raise Refusal(504, f"{upstream.url} did not answer in time.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Refusal(502, f"cannot reach {upstream.url}: {_reason(error)}.") from None
    try:
        observer.begin(answer.status, answer.headers)
        return await _pass_on(answer, request, added, observer)
    finally:
        # Has no effect on a response that was read to its end, whose connection is reused.
        answer.close()


async def _pass_on(
    answer: aiohttp.ClientResponse,
    request: web.Request,
    added: Mapping[str, str],
    observer: Observer,
) -> web.StreamResponse:
    headers = end_to_end(answer.headers)
    headers.update(added)
    absent = [name for name in _RESPONSE_DEFAULTS if name not in headers]
    content = answer.content
    if answer.content_length and content.is_eof() and content.total_bytes == answer.content_length:
        # It is all here already, so one write will do.
        body = content.read_nowait()
        await observer.see(body, last=True)
        whole = web.Response(status=answer.status, reason=answer.reason, headers=headers, body=body)
        whole[_NOT_FROM_UPSTREAM] = absent
        return whole
    response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
    response[_NOT_FROM_UPSTREAM] = absent
    try:
        async with aclosing(_chunks(content)) as chunks:
            await response.prepare(request)
            async for chunk, last in chunks:
                await observer.see(chunk, last)
                await (response.write_eof(chunk) if last else response.write(chunk))
    except _UpstreamBrokeError as error:
        observer.broke(f"the upstream broke off: {error}")
        # Ending the response properly would tell the client that it is whole.
        if request.transport is not None:
            request.transport.close()
    except ConnectionError:
        observer.broke("the client left")
    return response


class _UpstreamBrokeError(Exception):
    pass


async def _chunks(content: aiohttp.StreamReader) -> AsyncGenerator[tuple[bytes, bool], None]:
    """Each chunk, and whether it is the last."""
    # A reader that has failed discards what it holds, so a task empties it while we write.
    queue: asyncio.Queue[tuple[bytes, bool] | Exception] = asyncio.Queue(READ_AHEAD)

    async def read() -> None:
        last = False
        try:
            while not last:
                chunk = await content.readany()
                last = content.at_eof()
                await queue.put((chunk, last))
        except Exception as error:  # noqa: BLE001 - handed to the writer
            await queue.put(error)

    reader = asyncio.create_task(read())
    try:
        while not isinstance(item := await queue.get(), Exception):
            yield item
            if item[1]:
                return
        raise _UpstreamBrokeError(_reason(item))
    finally:
        reader.cancel()


def _reason(error: Exception) -> str:
    """In our own words: aiohttp's can quote a proxy's password or a response's bytes."""
    match error:
        case TimeoutError():
            return "it timed out"
        case aiohttp.ClientSSLError():
            return "its TLS certificate is not trusted, or it does not speak TLS (see --ca-file)"
        case aiohttp.ClientHttpProxyError():
            return f"the outbound proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return "the outbound proxy does not answer"
        case aiohttp.ClientConnectorDNSError():
            return "its name does not resolve"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return "it closed the connection"
