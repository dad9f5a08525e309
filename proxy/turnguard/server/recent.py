"""The latest long requests, so that their follow-ups cost only what they add."""

from turnguard_rules.conversation import Conversation

# Reading a shorter request again is as cheap as comparing it.
SMALLEST_BYTES = 16 << 10
# Room for about a hundred long agent sessions. Parsed, they take about twice this much.
MOST_BYTES = 48 << 20
MOST_REQUESTS = 256


class Recent:
    def __init__(self) -> None:
        self._requests: dict[str, tuple[Conversation, int]] = {}
        self._bytes = 0

    def keep(self, exchange: str, request: Conversation, size: int) -> None:
        if not SMALLEST_BYTES <= size <= MOST_BYTES:
            return
        self._requests[exchange] = (request, size)
        self._bytes += size
        while self._bytes > MOST_BYTES or len(self._requests) > MOST_REQUESTS:
            self.take(next(iter(self._requests)))

    def take(self, exchange: str) -> Conversation | None:
        request, size = self._requests.pop(exchange, (None, 0))
        self._bytes -= size
        return request
