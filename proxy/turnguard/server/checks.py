"""The pipeline's steps as the proxy runs them: against the store, and on a thread when slow."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from turnguard.pipeline.answer import may_leave_work_open
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.steps import Pipeline
from turnguard.pipeline.turn_secrets import without_secrets
from turnguard.server.http.request_body import Body
from turnguard.store.turn_index import TurnIndex
from turnguard.telemetry.faults import Diagnostics
from turnguard_rules.checker import UNREAD
from turnguard_rules.checks.request.secret_in_request import unsearched_messages
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint

# More than these could hold the event loop for tens of milliseconds, so a thread does the work. A
# thread gains nothing for less, since the loop then waits 5 ms for the GIL after each system call.
MAX_BYTES_TO_SPLIT = 8 << 20
MAX_NEW_BYTES, MAX_NEW_VALUES = 2 << 20, 50_000


class Checks:
    def __init__(self, pipeline: Pipeline, turns: TurnIndex, diagnostics: Diagnostics) -> None:
        self._pipeline = pipeline
        self._turns = turns
        self._diagnostics = diagnostics
        # Threads of their own, so that a slow custom rule delays no other check.
        self._rule_threads = ThreadPoolExecutor(8, "custom-rules")

    async def of_request(self, exchange: Exchange, body: Body) -> None:
        """Parses, links, checks and admits the request."""
        pipeline = self._pipeline
        is_slow = await self._parse(exchange, body)
        started, found = time.perf_counter(), UNREAD
        if link_query := pipeline.link_query(exchange):
            found = await self._turns.link(link_query)
        await _run(lambda: pipeline.check(exchange, found), is_slow or _is_slow_to_check(exchange))
        if pipeline.has_custom_rules(exchange):
            run = asyncio.get_running_loop().run_in_executor
            await run(self._rule_threads, pipeline.check_custom, exchange, time.monotonic())
        exchange.check_seconds = time.perf_counter() - started
        if pipeline.may_intervene(exchange) or body.too_large:
            await _run(lambda: pipeline.admit(exchange), pipeline.is_slow_to_admit(exchange))

    async def of_response(self, exchange: Exchange) -> None:
        """Checks the reply, and saves its turn."""
        is_saved = exchange.answered is not None
        self._pipeline.answer(exchange)
        if (answered := exchange.answered) is None or is_saved:
            return
        candidate = without_secrets(answered.candidate, exchange)
        if candidate is not answered.candidate:
            self._diagnostics.dropped("turn", reason="an id or a name in it looks like a secret")
        if candidate and answered.anchors:
            await self._turns.save(candidate, answered.anchors)

    def must_store_turn(self, exchange: Exchange) -> bool:
        """Whether the store, and not only memory, may need the turn before the reply ends."""
        return self._turns.is_shared or may_leave_work_open(exchange)

    async def _parse(self, exchange: Exchange, body: Body) -> bool:
        """Returns whether much of the body was new."""
        pipeline, data, is_slow = self._pipeline, body.decoded, False
        if body.problem:
            exchange.body = _unreadable(body, body.problem)
        else:
            await _run(lambda: pipeline.split(exchange, data), len(data) > MAX_BYTES_TO_SPLIT)
            is_slow = _is_slow_to_parse(exchange)
            await _run(lambda: pipeline.parse(exchange), is_slow)
        if isinstance(exchange.body, Unreadable) and exchange.body.is_our_limit:
            self._diagnostics.dropped("check", reason=exchange.body.reason)
        return is_slow


def _unreadable(body: Body, reason: str) -> Unreadable:
    if body.no_room:
        return Unreadable(reason, "Nothing is wrong with it.", is_our_limit=True, is_temporary=True)
    return Unreadable(reason, is_too_large=body.too_large)


def _is_slow_to_parse(exchange: Exchange) -> bool:
    data, body = exchange.data, exchange.body
    new = body.new_bytes if isinstance(body, SplitBody) else len(data)
    if new > MAX_NEW_BYTES or len(data) > MAX_BYTES_TO_SPLIT:
        return True
    # A value takes at least two bytes, one of which is a comma.
    return new > 2 * MAX_NEW_VALUES and data.count(b",") > MAX_NEW_VALUES


def _is_slow_to_check(exchange: Exchange) -> bool:
    """Hostile text makes the search for secrets the slowest rule by far."""
    if not isinstance(body := exchange.body, SplitBody):
        return False
    if exchange.endpoint is Endpoint.BATCH or exchange.policy.blocks_secrets:
        return True
    searched = [body[index].data for index in unsearched_messages(body, exchange.policy)]
    return not exchange.redactor.is_quick_to_search(searched)


async def _run(work: Callable[[], None], in_thread: bool) -> None:
    if in_thread:
        await asyncio.to_thread(work)
    else:
        work()
