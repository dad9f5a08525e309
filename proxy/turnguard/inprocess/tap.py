"""Reads a copy of the SDK's response, as and when the caller reads it."""

from collections.abc import AsyncIterator, Callable, Iterator, Set
from contextlib import aclosing, suppress

import httpx2

from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.wire import sse
from turnguard_rules.wire.assembler import Assembler, stream_type
from turnguard_rules.wire.body import json_or_none

OnMessage = Callable[[Object, Set[int]], None]
"""Takes a whole message, and the places of blocks that a stream gave only in part."""


class Tap:
    def __init__(
        self, is_stream: bool, on_message: OnMessage, on_fault: Callable[[Exception], None]
    ) -> None:
        self._is_stream = is_stream
        self._on_message, self._on_fault = on_message, on_fault
        self._stream: Assembler | None = None
        self._parts: list[bytes] = []
        self._finished = False

    def attach(self, response: httpx2.Response) -> None:
        if self._is_stream:
            # A mock may give a stream no type, and the SDK reads it all the same.
            kind = stream_type(response.headers.get("content-type", ""))
            self._stream = Assembler(kind or sse.CONTENT_TYPE)
        with suppress(httpx2.ResponseNotRead):
            return self._feed(response.content, last=True)
        read, read_async = response.iter_bytes, response.aiter_bytes

        def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
            for chunk in read(chunk_size):
                # First, since the caller may send its next request once it has this chunk.
                self._feed(chunk)
                yield chunk
            self._feed(b"", last=True)

        async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            async with aclosing(read_async(chunk_size)) as chunks:
                async for chunk in chunks:
                    self._feed(chunk)
                    yield chunk
            self._feed(b"", last=True)

        # Every decoded form of the body comes through these two, already decompressed.
        vars(response).update(iter_bytes=iter_bytes, aiter_bytes=aiter_bytes)
        return None

    def _feed(self, chunk: bytes, last: bool = False) -> None:
        try:
            if not self._finished:
                self._read(chunk, last)
        except Exception as fault:  # noqa: BLE001 - the response is still the caller's
            self._finished = True
            self._on_fault(fault)

    def _read(self, chunk: bytes, last: bool) -> None:
        if stream := self._stream:
            stream.feed(chunk)
            self._finished = bool(stream.complete or stream.fault or stream.error)
            if stream.complete and not stream.fault:
                self._on_message(stream.message(), stream.unread)
            return
        self._parts.append(chunk)
        if last:
            self._finished, message = True, as_object(json_or_none(b"".join(self._parts)))
            if isinstance(message.get("content"), list):
                self._on_message(message, frozenset())
