"""Reads a request's body so that it can be both checked and forwarded as it came."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from aiohttp import StreamReader, hdrs, web

from turnguard.base.codings import Decoder, TooLargeError, UndecodableError
from turnguard.server.http.byte_budget import Lease

Payload = bytes | AsyncIterator[bytes] | None


class Body(NamedTuple):
    sent: Payload = None
    """What the client sent, whether or not we could hold it."""
    decoded: bytes = b""
    problem: str | None = None
    """The reason why the body could not be decoded."""
    too_large: bool = False
    no_room: bool = False
    """Nothing is wrong with the body: the proxy is holding too many others."""


def unread_body(request: web.Request) -> Body:
    return Body(request.content.iter_any() if request.body_exists else None)


async def read_body(request: web.Request, limit: int, lease: Lease) -> Body:
    chunks: list[bytes] = []
    size = request.content_length or 0
    received = 0
    while size <= limit and lease.covers(received) and not request.content.at_eof():
        chunks.append(await request.content.readany())
        received += len(chunks[-1])
        size = max(size, received)
    if size > limit or not request.content.at_eof() or not lease.covers(received):
        return _not_held(_resume(chunks, request.content), size, limit)
    sent = b"".join(chunks)
    chunks.clear()
    if codings := request.headers.getall(hdrs.CONTENT_ENCODING, ()):
        # In a thread: a few kilobytes can take a tenth of a second to reach the limit.
        return await asyncio.to_thread(_decode, sent, codings, limit, lease)
    return Body(sent, sent)


def _decode(sent: bytes, codings: Iterable[str], limit: int, lease: Lease) -> Body:
    largest = 0

    def may_hold(size: int) -> bool:
        nonlocal largest
        largest = size
        return size <= limit and lease.covers(len(sent) + size)

    try:
        return Body(sent, Decoder(codings).decode(sent, may_hold))
    except TooLargeError:
        return _not_held(sent, largest, limit)
    except UndecodableError as error:
        return Body(sent, problem=str(error))


def _not_held(sent: Payload, size: int, limit: int) -> Body:
    if size > limit:
        return Body(sent, problem=f"it is larger than {limit >> 20} MB", too_large=True)
    return Body(sent, problem="the proxy was holding too many large bodies", no_room=True)


async def _resume(chunks: list[bytes], rest: StreamReader) -> AsyncIterator[bytes]:
    while chunks:
        yield chunks.pop(0)
    async for chunk in rest.iter_any():
        yield chunk
