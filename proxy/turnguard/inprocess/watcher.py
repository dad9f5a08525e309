"""Feeds a client's requests and responses to the pipeline. No exception leaves this module."""

import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.inprocess.tap import tap
from turnguard.pipeline.custom.errors import CustomRuleError
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.local import FinishedExchange, LocalPipeline
from turnguard.pipeline.steps import OnFault
from turnguard_rules import Finding
from turnguard_rules.wire import sse
from turnguard_rules.wire.endpoints import match

if TYPE_CHECKING:
    import httpx2

log = logging.getLogger("turnguard")


class Watcher:
    def __init__(
        self,
        settings: Settings,
        on_findings: Callable[[Exchange, Sequence[Finding]], None],
        on_record: Callable[[Record], None] | None = None,
        on_fault: OnFault | None = None,
    ) -> None:
        """`on_findings` is called for each request, and again for its response."""
        self.pipeline = LocalPipeline(settings, on_fault or log_fault)
        self._on_findings, self._on_record = on_findings, on_record

    def check(
        self, method: str, target: str, headers: Mapping[str, object], body: Callable[[], bytes]
    ) -> Exchange | None:
        """Checks a request. Returns None for a request that holds no conversation."""
        if (route := match(method, target)) is None:
            return None
        pairs = [(name, value) for name, value in headers.items() if isinstance(value, str)]
        exchange = self.pipeline.begin(method.upper(), target, pairs, route)
        exchange.was_searched = False
        with self.pipeline.step("the checks"):
            self.pipeline.read(exchange, body())
            self.pipeline.review(exchange)
            self._on_findings(exchange, exchange.findings)
        return exchange

    def follow(self, exchange: Exchange | None, response: "httpx2.Response") -> None:
        """Finishes the exchange once the caller has read all of the response."""
        if exchange is None:
            return

        def on_chunk(chunk: bytes, last: bool) -> None:
            if not copy.is_finished:
                with self.pipeline.step("the response"):
                    try:
                        copy.feed(chunk, last)
                    except Exception:
                        copy.give_up("turnguard has a fault")
                        raise
                    if copy.is_finished:
                        self.finish(exchange)

        def on_break(error: Exception) -> None:
            if not copy.is_finished:
                copy.upstream_broke(type(error).__name__)
                self.finish(exchange)

        # A test's fake response may lack any attribute.
        with self.pipeline.step("the response"):
            # A mock may send a stream without a content type, and the SDK reads it all the same.
            is_stream = exchange.checked and exchange.checked.conversation.fields.get("stream")
            kind = sse.CONTENT_TYPE if is_stream and response.is_success else ""
            copy, exchange.first_byte_seconds = exchange.response, exchange.elapsed()
            copy.begin(response.status_code, response.headers.multi_items(), kind)
            tap(response, on_chunk, on_break)

    def finish(self, exchange: Exchange) -> None:
        with self.pipeline.step("the record"):
            self.pipeline.remember(exchange)
            if exchange.answered:
                self._on_findings(exchange, exchange.answered.findings)
            if self._on_record:
                self._on_record(FinishedExchange(self.pipeline, exchange).record)


def log_fault(part: str, fault: Exception) -> None:
    if isinstance(fault, CustomRuleError):
        log.warning("turnguard: %s, and was skipped", fault)
        return
    # The exception's message and variables can quote the request, so only its place is logged.
    where = traceback.extract_tb(fault.__traceback__)[-1]
    kind = type(fault).__name__
    log.warning("turnguard: a fault in %s: %s at %s:%s", part, kind, where.filename, where.lineno)
