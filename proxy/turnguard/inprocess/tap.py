"""Reads a copy of an `httpx` or `httpx2` response, as and when the caller reads it."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2


def tap(response: "httpx2.Response", see: Callable[[bytes, bool], None]) -> None:
    """`see` gets each decoded chunk before the caller does, and whether it is the last."""
    try:
        whole = response.content
    except RuntimeError:  # Each library's ResponseNotRead is one.
        _tap_stream(response, see)
    else:
        see(whole, True)


def _tap_stream(response: "httpx2.Response", see: Callable[[bytes, bool], None]) -> None:
    read, read_async = response.iter_bytes, response.aiter_bytes

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        for chunk in read(chunk_size):
            see(chunk, False)
            yield chunk
        see(b"", True)

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async with aclosing(read_async(chunk_size)) as chunks:
            async for chunk in chunks:
                see(chunk, False)
                yield chunk
        see(b"", True)

    # Every decoded form of the body comes through these two, already decompressed.
    vars(response).update(iter_bytes=iter_bytes, aiter_bytes=aiter_bytes)
