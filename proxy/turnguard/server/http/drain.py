"""Lets open requests finish before the server stops.

aiohttp's own shutdown stops reading from clients, which fails any upload that is under way.
"""

import asyncio
from contextlib import suppress

from aiohttp import hdrs, web


class OpenRequests:
    """Counts the requests in progress. Use it as a context manager around each one."""

    def __init__(self) -> None:
        self.count = 0
        self._draining = False
        self._none = asyncio.Event()

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1
        if self._draining and not self.count:
            self._none.set()

    async def on_response(self, _: web.Request, response: web.StreamResponse) -> None:
        # Otherwise busy clients would delay the shutdown by reusing their connections.
        if self._draining:
            response.headers[hdrs.CONNECTION] = "close"
            response.force_close()

    async def drain(self, runner: web.AppRunner, grace: float) -> None:
        self._draining = True
        for site in runner.sites:
            await site.stop()
        if self.count:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._none.wait(), grace)
