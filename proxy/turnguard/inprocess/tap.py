"""Reads a copy of an `httpx` or `httpx2` response, as and when the caller reads it."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2

OnChunk = Callable[[bytes, bool], None]
OnBreak = Callable[[Exception], None]


def tap(response: "httpx2.Response", on_chunk: OnChunk, on_break: OnBreak) -> None:
    """Calls `on_chunk` with each decoded chunk, and whether it is the last, before the caller."""
    try:
        whole = response.content
    except RuntimeError:  # Each library's ResponseNotRead is one.
        _tap_stream(response, on_chunk, on_break)
    else:
        on_chunk(whole, True)


def _tap_stream(response: "httpx2.Response", on_chunk: OnChunk, on_break: OnBreak) -> None:
    read, read_async = response.iter_bytes, response.aiter_bytes

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        with _reporting(on_break):
            for chunk in read(chunk_size):
                on_chunk(chunk, False)
                yield chunk
        on_chunk(b"", True)

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        with _reporting(on_break):
            async with aclosing(read_async(chunk_size)) as chunks:
                async for chunk in chunks:
                    on_chunk(chunk, False)
                    yield chunk
        on_chunk(b"", True)

    # Every decoded form of the body comes through these two, already decompressed.
    vars(response).update(iter_bytes=iter_bytes, aiter_bytes=aiter_bytes)


@contextmanager
def _reporting(on_break: OnBreak) -> Iterator[None]:
    try:
        yield
    except RuntimeError:  # The caller misused the response, as by reading it twice.
        raise
    except Exception as error:
        on_break(error)
        raise
