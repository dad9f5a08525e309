"""One request's way through the parser and the checks, before it is sent or while it is."""

import asyncio

from turnguard.server.checking import Checking
from turnguard.server.http.request_body import Body
from turnguard.server.stages import Arrival, Judged, Received

_NOT_READ, _NOT_JUDGED = Received(), Judged()


class Examination:
    """It holds what the stages have given so far."""

    __slots__ = ("_checking", "_running", "arrival", "judged", "received")

    def __init__(self, checking: Checking, arrival: Arrival) -> None:
        self.arrival, self.received, self.judged = arrival, _NOT_READ, _NOT_JUDGED
        self._checking = checking
        self._running: asyncio.Task[None] | None = None

    async def run(self, body: Body) -> None:
        self.received = await self._checking.parse(self.arrival, body)
        if self.received.is_foreign:
            self.arrival = self.arrival._replace(route=None)
        self.judged = await self._checking.judge(self.arrival, self.received)

    def start(self, body: Body) -> None:
        """Runs it while the upstream works on the request."""
        self._running = asyncio.create_task(self._run_once_sent(body))

    async def finish(self) -> None:
        if self._running:
            await self._running

    def abandon(self) -> None:
        if self._running:
            self._running.cancel()

    async def _run_once_sent(self, body: Body) -> None:
        # aiohttp writes the request in a task of its own, which is younger than this one.
        await asyncio.sleep(0)
        await self.run(body)
