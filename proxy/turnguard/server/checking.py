"""The checker with its I/O: the body before it, and the store of turns on either side.

No fault leaves this module. A stage that fails gives less, and the request goes on.
"""

import asyncio
import time
from collections.abc import Callable, Sequence, Set
from itertools import dropwhile, takewhile
from typing import TypeVar

from aiohttp import web

from turnguard.base.process import collector_paused
from turnguard.server.batches import check_batch
from turnguard.server.http.byte_budget import Lease
from turnguard.server.http.request_body import Body, read_body, unread_body
from turnguard.server.parse_cache import LONG_BYTES, ParseCache
from turnguard.server.record_fields import conversation_name
from turnguard.server.stages import Arrival, Judged, Received
from turnguard.store.turn_index import TurnIndex
from turnguard.store.turn_secrets import TurnSecrets
from turnguard.telemetry.faults import Trouble
from turnguard_rules.checker import UNREAD, Answered, Checked, Checker
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.engine import Fault
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.wire.body import TOO_MANY_VALUES, Unreadable, has_too_many_values, parse_body
from turnguard_rules.wire.route import Endpoint

T = TypeVar("T")

# The API's own limits.
MESSAGES_LIMIT = 128 << 20
BATCH_LIMIT = 256 << 20
# More than these could hold the event loop for milliseconds, so a thread does the work.
MOST_BYTES_TO_CHECK = 128 << 10
MOST_BYTES_TO_COMPARE = 8 << 20
# A smaller body cannot hold enough values to do harm, and counting them costs as much as a parse.
MOST_BYTES_UNCOUNTED = 8 << 20

_NOT_PARSED = Unreadable("turnguard has a fault", "Nothing is wrong with it.", is_our_limit=True)


class Checking:
    def __init__(self, checker: Checker, turns: TurnIndex, trouble: Trouble) -> None:
        self._checker = checker
        self._secrets_alone = Checker(checker.policy, checker.digest, [secret_in_request])
        self._turns = turns
        self._trouble = trouble
        self._cache = ParseCache()
        self._turn_secrets = TurnSecrets()

    async def read(self, request: web.Request, arrival: Arrival, lease: Lease) -> Body:
        if arrival.route is None:
            return unread_body(request)
        limit = BATCH_LIMIT if arrival.endpoint is Endpoint.BATCH else MESSAGES_LIMIT
        return await read_body(request, limit, lease)

    async def parse(self, arrival: Arrival, body: Body) -> Received:
        if arrival.route is None:
            return Received(body)
        try:
            received = await self._parsed(body)
        except Exception as fault:  # noqa: BLE001 - the request is still the client's
            self._trouble.fault("parse", fault)
            received = Received(body, _NOT_PARSED)
        if isinstance(received.parsed, dict) and not arrival.route.holds(received.parsed):
            return Received(body, is_foreign=True)
        if isinstance(received.parsed, Unreadable) and received.parsed.is_our_limit:
            self._trouble.dropped("check", reason=received.parsed.reason)
        return received

    async def _parsed(self, body: Body) -> Received:
        if body.problem and body.no_room:
            return Received(
                body, Unreadable(body.problem, "Nothing is wrong with it.", is_our_limit=True)
            )
        if body.problem:
            return Received(body, Unreadable(body.problem))
        data = body.decoded
        if len(data) <= LONG_BYTES:
            return Received(body, parse_body(data))
        if len(data) > MOST_BYTES_UNCOUNTED and await asyncio.to_thread(has_too_many_values, data):
            return Received(body, TOO_MANY_VALUES)
        try:
            parsed, lender = await self._cache.parse(data)
            if parsed:
                return Received(body, parsed.body, parsed, lender)
        except Exception as fault:  # noqa: BLE001 - the long way is still open
            self._trouble.fault("parse_cache", fault)
        with collector_paused():
            return Received(body, parse_body(data))

    async def judge(self, arrival: Arrival, received: Received) -> Judged:
        parsed, started = received.parsed, time.perf_counter()
        try:
            if arrival.endpoint is Endpoint.MESSAGES and parsed is not None:
                checked, earlier = await self._check(arrival, received, parsed)
                searched = self._report(checked.faults)
                return Judged(
                    checked, checked.findings, searched, time.perf_counter() - started, earlier
                )
            if isinstance(parsed, dict):
                return await self._judge_unlinked(arrival, parsed)
        except Exception as fault:  # noqa: BLE001 - the request is still the client's
            self._trouble.fault("checks", fault)
            return Judged(searched=False)
        return Judged()

    async def _check(
        self, arrival: Arrival, received: Received, parsed: Object | Unreadable
    ) -> tuple[Checked, Checked | None]:
        checker, data = self._checker, received.body.decoded
        request = arrival.request(parsed)
        is_huge = len(data) > MOST_BYTES_TO_COMPARE
        found = await self._turns.link(await _run(lambda: checker.trail(request), is_huge))
        parent = found.candidate.exchange if found.candidate else None
        of_parent = self._cache.take(parent)
        earlier = self._cache.take(received.lent_by) or of_parent
        pieces, seen = received.in_pieces, 0
        if pieces and earlier and not checker.policy.blocks_secrets:
            seen = pieces.bytes_shared_with(earlier.conversation.body)
        is_slow = is_huge or len(data) - seen > MOST_BYTES_TO_CHECK
        is_slow = is_slow or not arrival.redactor.is_quick_to_search(self._searched(request.fields))
        checked = await _run(lambda: checker.check(request, found, earlier), is_slow)
        if isinstance(parsed, dict):
            self._cache.keep(arrival.id, checked, len(data), pieces.runs if pieces else None)
        return checked, of_parent

    def _searched(self, body: Object) -> Json:
        """What secret-in-request reads, which hostile text makes the slowest rule by far."""
        if self._checker.policy.blocks_secrets:
            return body
        newest_first = map(as_object, reversed(as_list(body.get("messages"))))
        from_the_user = dropwhile(lambda message: message.get("role") != "user", newest_first)
        return list(takewhile(lambda message: message.get("role") != "assistant", from_the_user))

    async def _judge_unlinked(self, arrival: Arrival, body: Object) -> Judged:
        request = arrival.request(body)
        if arrival.endpoint is Endpoint.BATCH:
            findings, faults = await asyncio.to_thread(check_batch, self._checker, request)
        elif self._checker.policy.blocks_secrets:
            # It is not known which other rules hold for a token count.
            checked = await asyncio.to_thread(self._secrets_alone.check, request, UNREAD)
            findings, faults = checked.findings, checked.faults
        else:
            return Judged()
        return Judged(findings=findings, searched=self._report(faults))

    def _report(self, faults: Sequence[Fault]) -> bool:
        """False if the search for secrets is among them."""
        for rule, fault in faults:
            self._trouble.fault(rule, fault)
        return secret_in_request.id not in dict(faults)

    async def remember(
        self, arrival: Arrival, checked: Checked, message: Object, unread: Set[int]
    ) -> Answered | None:
        if checked.link is UNREAD:
            return None
        conversation = conversation_name(arrival, checked, 200, self._checker.digest)
        answered = self._checker.answer(checked, message, unread, arrival.id, conversation)
        self._report(answered.faults)
        candidate = self._turn_secrets.without(answered.candidate, arrival.redactor)
        if candidate is not answered.candidate:
            self._trouble.dropped("turn", reason="an id or a name in it looks like a secret")
        if candidate and answered.anchors:
            await self._turns.save(candidate, answered.anchors)
        return answered


async def _run(work: Callable[[], T], in_thread: bool) -> T:
    return await asyncio.to_thread(work) if in_thread else work()
