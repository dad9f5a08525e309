"""Reads the upstream's response as it arrives, and tells an end from a break."""

import asyncio
import os
from typing import Self

import aiohttp
from aiohttp import hdrs


class UpstreamBrokeError(Exception):
    pass


class UpstreamResponse:
    """The upstream's response. Its `with` block notices two failures that aiohttp misses.

    After broken chunk framing, aiohttp's reader would wait forever. And where the body ends only
    when the connection does, it takes a connection reset for a normal end.
    """

    __slots__ = ("_closed", "_content", "head")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.head = response
        self._content = response.content
        protocol = response.connection.protocol if response.connection else None
        self._closed = None if protocol is None else protocol.closed

    def __enter__(self) -> Self:
        if self._closed is None:
            self._fail_unless_ended()
        else:
            # asyncio logs an exception that nobody reads, and a pooled connection outlives us.
            self._closed.remove_done_callback(_failed)
            self._closed.add_done_callback(_failed)
            self._closed.add_done_callback(self._fail_unless_ended)
        return self

    def __exit__(self, *_: object) -> None:
        if self._closed is not None:
            self._closed.remove_done_callback(self._fail_unless_ended)
        # A response that was read to its end has given its connection back.
        if not self._content.at_eof():
            self.head.close()

    def whole(self) -> bytes | None:
        """The body, if it has a length and is all here already."""
        content, length = self._content, self.head.content_length
        is_here = length and content.is_eof() and content.total_bytes == length
        return content.read_nowait() if is_here else None

    async def read(self) -> tuple[bytes, bool]:
        """The next chunk, and whether it is the last. Raises UpstreamBrokeError."""
        content = self._content
        try:
            chunk = await content.readany()
        except Exception as error:  # noqa: BLE001 - any error means that the stream broke
            # A reader that has failed has no public way to give what it still holds.
            if held := content._read_nowait(-1):
                return held, False
            raise UpstreamBrokeError(reason_of(error)) from None
        if content.at_eof() and self._was_reset():
            content.set_exception(ConnectionResetError())
            return chunk, False
        return chunk, content.at_eof()

    def _was_reset(self) -> bool:
        if self._closed is None or not _failed(self._closed):
            return False
        return self.head.content_length is None and hdrs.TRANSFER_ENCODING not in self.head.headers

    def _fail_unless_ended(self, _: object = None) -> None:
        if not self._content.is_eof() and self._content.exception() is None:
            self._content.set_exception(aiohttp.ClientPayloadError())


def _failed(closed: "asyncio.Future[None]") -> bool:
    return closed.done() and not closed.cancelled() and closed.exception() is not None


def reason_of(error: Exception) -> str:
    """Describes the error. aiohttp's own message could quote a password or a response."""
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
