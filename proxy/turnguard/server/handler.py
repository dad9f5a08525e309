"""The path of one request: read, check, block or relay, remember, record."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import orjson
from aiohttp import hdrs, web

from turnguard.redaction import Redactor, credentials
from turnguard.server import secret_guard
from turnguard.server.answers import Refusal
from turnguard.server.body import BATCH_LIMIT, MESSAGES_LIMIT, Body, read_body
from turnguard.server.exchange import Exchange
from turnguard.server.inspector import UNREAD, Inspector
from turnguard.server.memory import Budget, Lease
from turnguard.server.metrics import Metrics
from turnguard.server.recorder import Recorder
from turnguard.server.relay import end_to_end, relay
from turnguard.server.summary import contents_of, record_of
from turnguard.server.trouble import Trouble
from turnguard.server.upstream import Upstream, target_of
from turnguard.server.watcher import Watcher
from turnguard.settings import Settings
from turnguard.store.archive import Entry
from turnguard.store.record import Record
from turnguard_rules.digest import Digest


class Kind(Enum):
    MESSAGES = auto()
    COUNT_TOKENS = auto()
    BATCH = auto()
    OTHER = auto()

    @classmethod
    def of(cls, request: web.Request) -> "Kind":
        # By its end, since gateways put a prefix of their own before it.
        _, found, rest = request.path.rpartition("/v1/messages")
        if request.method != hdrs.METH_POST or not found:
            return cls.OTHER
        return _KINDS.get(rest.rstrip("/"), cls.OTHER)


_KINDS = {"": Kind.MESSAGES, "/count_tokens": Kind.COUNT_TOKENS, "/batches": Kind.BATCH}


@dataclass
class Handler:
    settings: Settings
    digest: Digest
    redactor: Redactor
    upstream: Upstream
    inspector: Inspector
    recorder: Recorder
    metrics: Metrics
    trouble: Trouble
    on_record: Callable[[Record], None]

    def __post_init__(self) -> None:
        self._policy = self.settings.policy
        self._policy_in_block_mode = self._policy.in_block_mode()
        self._guards_secrets = self._policy.blocks_secrets or self.settings.redact_upstream
        self._budget = Budget()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        headers = list(request.headers.items())
        keys = credentials(headers)
        exchange = Exchange(
            request.method,
            target_of(request),
            headers,
            self.redactor.knowing(keys),
            self.digest(keys),
        )
        kind = Kind.of(request)
        leases = Lease(self._budget), Lease(self._budget)
        self.metrics.open_requests.inc()
        try:
            return await self._forward(request, exchange, kind, *leases)
        except Refusal as refusal:
            return self._refuse(exchange, refusal)
        except asyncio.CancelledError:
            exchange.broke("the client left, or the proxy was stopped")
            raise
        finally:
            self.metrics.open_requests.dec()
            for lease in leases:
                lease.release()
            self._record(exchange, kind)

    async def _forward(
        self, request: web.Request, exchange: Exchange, kind: Kind, inbound: Lease, outbound: Lease
    ) -> web.StreamResponse:
        headers = end_to_end(request.headers)
        watcher = Watcher(exchange, self.inspector, self.trouble, outbound)
        if kind is Kind.OTHER or (kind is Kind.BATCH and not self._guards_secrets):
            watcher.reads_body = False
            stream = request.content.iter_any() if request.body_exists else None
            return await relay(self.upstream, request, headers, stream, {}, watcher)

        body = await read_body(
            request, BATCH_LIMIT if kind is Kind.BATCH else MESSAGES_LIMIT, inbound
        )
        try:
            await self._admit(exchange, kind, body)
            if self.settings.redact_upstream and (
                masked := await secret_guard.masked(exchange, body, self.settings.block_status)
            ):
                body.sent = masked
                headers.popall(hdrs.CONTENT_ENCODING, None)
                headers.popall(hdrs.CONTENT_LENGTH, None)
        except Refusal:
            exchange.action = "blocked"
            raise
        return await relay(
            self.upstream, request, headers, body.sent, _our_headers(exchange), watcher
        )

    async def _admit(self, exchange: Exchange, kind: Kind, body: Body) -> None:
        """Raises Refusal unless the request may go upstream."""
        exchange.body, exchange.size = body.json, len(body.decoded or b"")
        if body.too_large and (kind is Kind.MESSAGES or self._guards_secrets):
            exchange.link = UNREAD if kind is Kind.MESSAGES else None
            raise Refusal(413, f"The body was not sent, as {body.unreadable}, the API's limit.")
        started = time.perf_counter()
        try:
            if kind is Kind.MESSAGES:
                await self.inspector.check(exchange, body)
            elif self._policy.blocks_secrets:
                exchange.findings = await asyncio.to_thread(secret_guard.secrets_in, exchange)
        except Exception as fault:
            self.trouble.fault("checks", fault)
            if self._policy.blocks_secrets:
                raise Refusal(503, "The search for secrets failed, so nothing was sent.") from fault
        exchange.check_seconds = time.perf_counter() - started

        status = self.settings.block_status
        if blocking := next(filter(self._policy.blocks, exchange.findings), None):
            raise Refusal(status, exchange.redactor.text(str(blocking)))
        if self._guards_secrets:
            secret_guard.require_readable(body, status)

    def _refuse(self, exchange: Exchange, refusal: Refusal) -> web.Response:
        exchange.refusal, exchange.status = refusal, refusal.status
        if not any(map(self._policy.blocks, exchange.findings)):
            exchange.failure = str(refusal)
        headers = {**refusal.headers, **_our_headers(exchange)}
        exchange.response_headers = list(headers.items())
        return web.Response(
            status=refusal.status, headers=headers, body=orjson.dumps(refusal.envelope)
        )

    def _record(self, exchange: Exchange, kind: Kind) -> None:
        try:
            conversation = self.inspector.conversation_of(exchange)
            record = record_of(exchange, conversation, self._policy_in_block_mode, self.digest)
            if kind in (Kind.MESSAGES, Kind.COUNT_TOKENS) or exchange.action == "blocked":
                keeps_content = self.settings.store_content and kind is not Kind.BATCH
                self.recorder.submit(
                    Entry(record, contents_of(exchange) if keeps_content else None)
                )
            self.metrics.count(record)
            if exchange.link:
                self.metrics.added_latency.observe(exchange.check_seconds + exchange.save_seconds)
            self.on_record(record)
        except Exception as fault:  # noqa: BLE001 - the client's answer must not suffer
            self.trouble.fault("record", fault)
            self.trouble.dropped("record")


def _our_headers(exchange: Exchange) -> dict[str, str]:
    if exchange.link is None and exchange.action != "blocked":
        return {}
    headers = {"x-turnguard-exchange": exchange.id, "x-turnguard-action": exchange.action}
    # Even a rule's id would tell the client something about another credential's turn.
    is_foreign = exchange.link is not None and exchange.link.foreign
    rules = {f.rule: None for f in exchange.findings if not (is_foreign and f.tentative)}
    if rules:
        headers["x-turnguard-rules"] = ",".join(rules)
    return headers
