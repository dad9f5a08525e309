"""Feeds the SDK's attempts to the pipeline. No fault leaves this module."""

import json
import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import httpx2
import orjson

from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.inprocess.tap import tap
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.local import Finished, LocalPipeline
from turnguard_rules import Finding
from turnguard_rules.model.plain import plain
from turnguard_rules.wire import sse
from turnguard_rules.wire.endpoints import match

log = logging.getLogger("turnguard")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request of the SDK's, before a cloud client rewrites it."""

    method: str
    url: str
    headers: Mapping[str, object]
    body: object


class Watcher:
    def __init__(
        self,
        settings: Settings,
        on_findings: Callable[[Exchange, Sequence[Finding]], None],
        on_record: Callable[[Record], None] | None = None,
    ) -> None:
        """`on_findings` is called for each request, and again for its response."""
        self.pipeline = LocalPipeline(settings, _log_fault)
        self._on_findings, self._on_record = on_findings, on_record

    def check(self, attempt: Attempt) -> Exchange | None:
        """None for a request that holds no conversation."""
        route = match(attempt.method, attempt.url)
        if route is None or not isinstance(attempt.body, dict):
            return None
        headers = [(name, v) for name, v in attempt.headers.items() if isinstance(v, str)]
        exchange = self.pipeline.begin(attempt.method.upper(), attempt.url, headers, route)
        exchange.was_searched = False
        with self.pipeline.step("the checks"):
            self.pipeline.read(exchange, _as_json(attempt.body))
            self.pipeline.review(exchange)
            self._on_findings(exchange, exchange.findings)
        return exchange

    def follow(self, exchange: Exchange | None, response: object, is_stream: bool) -> None:
        """Finishes the exchange once the caller has read all of the response."""
        if not (exchange and isinstance(response, httpx2.Response)):
            return

        def see(chunk: bytes, last: bool) -> None:
            if not copy.is_finished:
                with self.pipeline.step("the response"):
                    try:
                        copy.feed(chunk, last)
                    except Exception:
                        copy.give_up("turnguard has a fault")
                        raise
                    if copy.is_finished:
                        self.finish(exchange)

        # A test's stand-in may lack any part of a response.
        with self.pipeline.step("the response"):
            # A mock may give a stream no type, and the SDK reads it all the same.
            kind = sse.CONTENT_TYPE if is_stream and response.is_success else ""
            copy, exchange.first_byte_seconds = exchange.response, exchange.elapsed()
            copy.begin(response.status_code, response.headers.multi_items(), kind)
            tap(response, see)

    def finish(self, exchange: Exchange) -> None:
        with self.pipeline.step("the record"):
            self.pipeline.remember(exchange)
            if exchange.answered:
                self._on_findings(exchange, exchange.answered.findings)
            if self._on_record:
                self._on_record(Finished(self.pipeline, exchange).record)


def _as_json(body: object) -> bytes:
    """The body as the API would get it, which is also a copy that nobody else can change."""
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:
        # It has half a character, a key that is a number, or an object from another middleware.
        return json.dumps(plain(body), default=str).encode()


def _log_fault(part: str, fault: Exception) -> None:
    # Neither its text nor its frames' variables, which can quote the request.
    where = traceback.extract_tb(fault.__traceback__)[-1]
    kind = type(fault).__name__
    log.warning("turnguard: a fault in %s: %s at %s:%s", part, kind, where.filename, where.lineno)
