"""A streamed request body that stops in time to read a response which arrives early."""

import asyncio
import select
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import AsyncIterablePayload

# Enough for the event loop to read what has arrived.
PAUSE_SECONDS = 0.001


class Upload(AsyncIterablePayload):
    """A server that refuses an upload answers and hangs up. A write to it then fails, and the
    event loop closes the connection with that answer unread.
    """

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        super().__init__(chunks)
        self._chunks = chunks

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        arrivals = select.poll()
        arrivals.register(writer.transport.get_extra_info("socket").fileno(), select.POLLIN)
        async for chunk in self._chunks:
            if arrivals.poll(0):
                await asyncio.sleep(PAUSE_SECONDS)
            await writer.write(chunk)
