"""Checks a request against the response before it, and keeps what the next one will need."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from turnguard.server.body import Body
from turnguard.server.exchange import Exchange
from turnguard.server.linker import Linker
from turnguard.server.recent import Recent
from turnguard.server.trouble import Trouble
from turnguard.settings import Settings
from turnguard_rules.checks.body_unreadable import body_unreadable
from turnguard_rules.checks.secret_in_request import secret_in_request
from turnguard_rules.conversation import Conversation
from turnguard_rules.digest import Digest
from turnguard_rules.engine import Outcome, Review, review, review_reply
from turnguard_rules.link import Candidate, Link, LinkKind, Trail, anchors_of, context_of
from turnguard_rules.reply import Reply
from turnguard_rules.shape import Object

T = TypeVar("T")

# Reading more than this holds the event loop for over a millisecond, so a thread does it.
LARGE_BYTES = 1 << 20
UNREAD = Link(LinkKind.NONE, "the body was not read")


class Inspector:
    def __init__(
        self, settings: Settings, digest: Digest, linker: Linker, trouble: Trouble
    ) -> None:
        self._policy = settings.policy
        self._budget = settings.budget
        self._digest = digest
        self._linker = linker
        self._trouble = trouble
        self._recent = Recent()

    async def check(self, exchange: Exchange, body: Body) -> None:
        exchange.link = UNREAD
        if not isinstance(body.json, dict):
            return self._report_unreadable(exchange, body)
        trail = await _sized(
            exchange, lambda: Trail.read(body.json, exchange.credential, self._digest)
        )
        link = exchange.link = await self._linker.find(trail)
        earlier = self._recent.take(link.candidate.exchange) if link.candidate else None
        checked = await _sized(exchange, lambda: self._review(exchange, link, earlier))
        exchange.request = checked.request
        exchange.body = body.json = checked.request.body
        self._collect(exchange, checked)
        if checked.passed:
            self._recent.keep(exchange.id, checked.request, exchange.size)
        return None

    def _review(self, exchange: Exchange, link: Link, earlier: Conversation | None) -> Review:
        checked = review(exchange.body, link, self._digest, exchange.began, earlier)
        scan = exchange.redactor.find
        checked.run(secret_in_request, checked.request, scan, self._policy.blocks_secrets)
        return checked

    def _report_unreadable(self, exchange: Exchange, body: Body) -> None:
        outcome = Outcome()
        outcome.run(body_unreadable, body.unreadable or "it is not a JSON object")
        # Our own lack of room is no reason to block, even under --strict.
        outcome.findings = [replace(found, tentative=body.no_room) for found in outcome.findings]
        self._collect(exchange, outcome)

    async def remember(self, exchange: Exchange, message: Object) -> None:
        request, link, capture = exchange.request, exchange.link, exchange.capture
        if request is None or link is None or capture is None:
            return
        reply = exchange.reply = Reply(request, link.exact_turn, message, capture.unread_blocks)
        conversation = self.conversation_of(exchange)
        self._collect(exchange, review_reply(reply, self._budget))
        context = context_of(reply, exchange.credential, link)
        candidate = Candidate(reply.turn, context, exchange.id, conversation)
        await self._linker.save(candidate, anchors_of(reply, context), exchange.redactor)

    def conversation_of(self, exchange: Exchange) -> str:
        if exchange.conversation is None:
            linked = exchange.link.conversation if exchange.link else None
            exchange.conversation = linked or self._new_conversation(exchange)
        return exchange.conversation

    def _new_conversation(self, exchange: Exchange) -> str:
        went_well = (exchange.status or 0) in range(200, 300) and not exchange.findings
        if went_well or exchange.link is None:
            return exchange.id
        # Nothing links a retry to the try before, so both take their name from how they open.
        request = exchange.request
        if request is None:
            return self._digest([exchange.credential, exchange.size])
        opening = [message.meaning.hex() for message in request.messages[:1]]
        return self._digest([exchange.credential, opening, request.body.get("thread")])

    def _collect(self, exchange: Exchange, outcome: Outcome) -> None:
        exchange.findings += self._policy.kept(outcome.findings)
        for rule, fault in outcome.faults:
            self._trouble.fault(rule, fault)


async def _sized(exchange: Exchange, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if exchange.size > LARGE_BYTES else work()
