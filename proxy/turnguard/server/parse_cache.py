"""The latest requests, parsed and checked, so that a follow-up costs only what it adds.

It lends messages to the parser and the checker. It has no say in a link or a finding.
"""

import asyncio
from collections import OrderedDict

from turnguard.server.pieces import Parsed, Runs, Splitter
from turnguard.server.toolsets import Toolsets
from turnguard_rules.checker import Checked

# Room for dozens of long agent sessions. Parsed, they take about four times this much.
MOST_BYTES = 24 << 20
# Below this, a shortcut through the bytes saves less than it costs to find.
LONG_BYTES = 64 << 10
# A short request is soon read again, and each one that is kept slows the allocator a little.
MOST_SHORT = 256


class ParseCache:
    def __init__(self) -> None:
        self._short = OrderedDict[str, Checked]()
        self._long = OrderedDict[str, tuple[Checked, int]]()
        self._runs: dict[str, Runs] = {}
        self._by_landmark: dict[bytes, str] = {}
        self._bytes = 0
        self._toolsets = Toolsets()

    def keep(self, exchange: str, checked: Checked, size: int, runs: Runs | None) -> None:
        if size <= LONG_BYTES:
            self._short[exchange] = checked
            if len(self._short) > MOST_SHORT:
                self._short.popitem(last=False)
        elif size <= MOST_BYTES:
            self._long[exchange] = checked, size
            self._bytes += size
            if runs:
                # The checker knows its own copies at a glance, and would have to compare ours.
                messages = checked.conversation.body["messages"]
                self._runs[exchange] = runs._replace(messages=messages)
                self._by_landmark |= dict.fromkeys(runs.landmarks, exchange)
            while self._bytes > MOST_BYTES:
                self.take(next(iter(self._long)))

    def take(self, exchange: str | None) -> Checked | None:
        """Only once: its follow-up takes its place."""
        if exchange is None:
            return None
        if exchange not in self._long:
            return self._short.pop(exchange, None)
        checked, size = self._long.pop(exchange)
        for landmark in self._runs.pop(exchange).landmarks if exchange in self._runs else ():
            if self._by_landmark.get(landmark) == exchange:
                del self._by_landmark[landmark]
        self._bytes -= size
        return checked

    async def parse(self, data: bytes) -> tuple[Parsed | None, str | None]:
        """A long request, and the exchange that lent it messages. Other streams go on meanwhile."""
        splitter = Splitter(data)
        alike = list(filter(None, map(self._by_landmark.get, splitter.landmarks)))
        lender = max(set(alike), key=alike.count, default=None)
        steps = splitter.parse(self._runs[lender] if lender else None, self._toolsets)
        try:
            # A follow-up has one new run, and a trip round the loop would only cost it time.
            next(steps)
            while True:
                next(steps)
                await asyncio.sleep(0)
        except StopIteration as done:
            return done.value, lender
