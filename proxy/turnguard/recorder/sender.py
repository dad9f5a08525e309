"""Picks out the parts of an exchange's bodies that the recorder does not hold yet."""

from itertools import compress, count
from operator import not_

import orjson

from turnguard.pipeline.exchange import Exchange
from turnguard.recorder.jobs import SentBodies
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.wire.body import Unreadable, without_surrogates
from turnguard_rules.wire.route import Endpoint

# The recorder holds each part compressed to about a third, in an object of about this size.
COMPRESSION, PART_BYTES = 3, 200


class Sender:
    """Tracks which parts the recorder holds, and tells the recorder which ones to evict."""

    def __init__(self, max_bytes: int) -> None:
        self._evicted: list[bytes] = []
        self._held = Cache(max_bytes, self._evicted.append)

    def bodies(self, exchange: Exchange, room: int) -> SentBodies | None:
        """Returns None if they take over `room` bytes. Otherwise they must reach the recorder."""
        sent = self._missing(exchange)
        sizes = {key: len(text) for key, text in sent.new.items()}
        if len(sent.fields) + len(sent.messages) + len(sent.response) + sum(sizes.values()) > room:
            return None
        self._held.put_all((k, True, PART_BYTES + size // COMPRESSION) for k, size in sizes.items())
        evicted = self._evicted.copy()
        self._evicted.clear()
        return sent._replace(evicted=evicted)

    def _missing(self, exchange: Exchange) -> SentBodies:
        body, response = exchange.body, exchange.response
        headers, text = response.headers, response.text()
        if exchange.refusal:
            own = exchange.refusal_response()
            headers, text = list(own.headers.items()), orjson.dumps(own.body)
        if not (isinstance(body, SplitBody) and body.other_text):
            return SentBodies(_whole(exchange), b"", None, {}, [], headers, text)
        # A batch's contents are not stored, so it is needed only to explain a rejection.
        if exchange.endpoint is Endpoint.BATCH and response.status != 400:
            return SentBodies(b"", b"", None, {}, [], headers, text)

        indexes = compress(count(), map(not_, map(self._held.get, body.keys)))
        new = {body.keys[index]: bytes(body.text(index)) for index in indexes}
        tools = body.tools[0] if body.tools else None
        if body.tools and not self._held.get(tools):
            new[body.tools[0]] = b'{"tools":[%b]}' % b",".join(body.tools[1])
        return SentBodies(body.other_text, b"".join(body.keys), tools, new, [], headers, text)


def _whole(exchange: Exchange) -> bytes:
    """A body that could not be parsed is left out, because escapes could hide a secret in it."""
    body = exchange.body
    is_read = body.sanitized if isinstance(body, Unreadable) else body is not None
    return without_surrogates(exchange.data) if is_read else b""
