"""Makes the record of each finished exchange, and hands it to the store, metrics and log."""

import asyncio
import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial

from turnguard.base.batch_worker import BatchWorker
from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.server.cache_miss import CacheMisses
from turnguard.server.known_secrets import KnownSecrets
from turnguard.server.record_fields import record_of
from turnguard.server.stages import Ending, Exchange
from turnguard.store.archive import Entry
from turnguard.store.archive_queue import MOST_RECORDS, ArchiveQueue
from turnguard.store.turn_index import TurnIndex
from turnguard.store.volume import Contents
from turnguard.telemetry.faults import Trouble
from turnguard.telemetry.metrics import Metrics
from turnguard.telemetry.traces import Traces
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.body import without_surrogates
from turnguard_rules.wire.integers import loads_exactly
from turnguard_rules.wire.other_apis import other_api
from turnguard_rules.wire.route import Endpoint

LINGER_SECONDS = 0.02
# About what a full batch of small exchanges takes on a slow machine.
LONGEST_PAUSE_SECONDS = 0.1
PAUSE_STEP_SECONDS = 0.004
# A failed connection's traceback can hold its request in a cycle. The collector counts objects,
# not bytes, so while the upstream is down it would let gigabytes pile up.
MOST_BROKEN_BYTES = 32 << 20
_BROKEN = ("no_answer", "broke_off", "client_left")


class Recording:
    """On a thread of its own, so that the log goes on while the archive waits for the store."""

    def __init__(
        self,
        settings: Settings,
        digest: Digest,
        archive: ArchiveQueue,
        turns: TurnIndex,
        secrets: KnownSecrets,
        cache_misses: CacheMisses,
        metrics: Metrics,
        traces: Traces | None,
        trouble: Trouble,
        on_record: Callable[[Record], None],
    ) -> None:
        self._stores_content = settings.store_content
        self._promises_checks = settings.mode != "log"
        self._policy = settings.policy.in_block_mode()
        self._digest = digest
        self._archive = archive
        self._turns = turns
        self._secrets = secrets
        self._cache_misses = cache_misses
        self._metrics = metrics
        self._traces = traces
        self._trouble = trouble
        self._on_record = on_record
        self._broken_bytes = 0
        self.worker = BatchWorker(self._record_all, self._lost, LINGER_SECONDS)

    async def make_way(self) -> None:
        """Holds a new request while a full batch is recorded, since traffic has left no lull.

        Taking turns with it would double the cost of both, and in the end drop records.
        """
        until = time.monotonic() + LONGEST_PAUSE_SECONDS
        while (self.worker.is_hurried or self._archive.is_hurried) and time.monotonic() < until:
            await asyncio.sleep(PAUSE_STEP_SECONDS)

    def submit(self, exchange: Exchange) -> None:
        if self.worker.backlog < MOST_RECORDS:
            self.worker.put(exchange, len(exchange.received.body.decoded))
        else:
            self._trouble.dropped("record")

    def _record_all(self, exchanges: Sequence[Exchange]) -> None:
        # One after the other, since two busy threads slow each other.
        wait([self._turns.write_lingering()], LINGER_SECONDS)
        for exchange in exchanges:
            try:
                self._record(self._secrets.applied_to(exchange))
            except Exception as fault:  # noqa: BLE001 - the other records still count
                self._lost(fault, [exchange])
        self._free_broken(exchanges)

    def _free_broken(self, exchanges: Sequence[Exchange]) -> None:
        broken = (each for each in exchanges if each.ending.outcome in _BROKEN)
        self._broken_bytes += sum(len(each.received.body.decoded) for each in broken)
        if self._broken_bytes > MOST_BROKEN_BYTES:
            self._broken_bytes = 0
            gc.collect()

    def _record(self, exchange: Exchange) -> None:
        record = record_of(exchange, self._policy, self._digest, self._trouble.fault)
        record["cache_miss"] = self._cache_misses.of(exchange)
        endpoint = exchange.arrival.endpoint
        unchecked = None if endpoint else other_api(record["method"], record["path"])
        if unchecked:
            self._trouble.not_checked(unchecked, is_said=self._promises_checks)
        if endpoint or unchecked or record["action"] == "blocked":
            keeps_content = self._stores_content and endpoint not in (None, Endpoint.BATCH)
            self._archive.submit(Entry(record, _contents(exchange) if keeps_content else None))
        self._metrics.count(record)
        if record["link"]:
            seconds = exchange.judged.seconds + exchange.ending.save_seconds
            self._metrics.added_latency.observe(seconds)
        self._on_record(record)
        if self._traces:
            self._traces.add(record, list(exchange.arrival.headers.items()))

    def _lost(self, fault: Exception, exchanges: Sequence[Exchange]) -> None:
        self._trouble.fault("record", fault)
        self._trouble.dropped("record", len(exchanges))


def _contents(exchange: Exchange) -> Contents:
    checked, ending = exchange.judged.checked, exchange.ending
    sent = exchange.received.body.decoded
    return Contents(
        redactor=exchange.arrival.redactor,
        request_headers=exchange.arrival.headers.items(),
        request=exchange.request,
        messages=checked.conversation.messages if checked else (),
        response_headers=ending.headers.items(),
        response=ending.body,
        size=len(sent) + ending.size,
        exactly=partial(_exactly, sent if exchange.request else None, ending),
        tools_key=checked.conversation.tools_key if checked else None,
    )


def _exactly(sent: bytes | None, ending: Ending) -> tuple[Json, Json]:
    request = sent and loads_exactly(without_surrogates(sent))
    return request, ending.exact_body() if ending.exact_body else ending.body
