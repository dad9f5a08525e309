"""Generates the mock's replies: each kind of turn once in a conversation, then a final reply."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from cachetools import LRUCache

from turnguard.pipeline.exchange import Exchange
from turnguard.testing.mock.kinds import SINGLE_CALL, TurnKind, final_reply
from turnguard.testing.mock.reply_options import ReplyOptions
from turnguard.testing.mock.response import MockResponse, build_response
from turnguard.testing.mock.scorecard import LoopFault, Scorecard, SentReply
from turnguard_rules.checker import Checked
from turnguard_rules.checks.echo.resume_after_stop import resume_after_stop
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.vocabulary import TOOL_USE

# Far more than the conversations that a test suite has open at once.
MAX_REPLIES = 2_000


class ReplyGenerator:
    def __init__(self, kinds: Sequence[TurnKind], seed: int, are_named: bool) -> None:
        self.scorecard = Scorecard(kinds, are_named)
        self._seed = seed
        self._kinds = Random(seed).sample(kinds, len(kinds))
        self._times_played = Counter[TurnKind | None]()
        self.begin_run(kinds)

    def begin_run(self, kinds: Sequence[TurnKind]) -> None:
        """Forgets every conversation, and from now on plays only these kinds."""
        self._enabled_kinds = [kind for kind in self._kinds if kind in kinds]
        self._by_message = LRUCache[str, SentReply](MAX_REPLIES)
        self._by_first_message = LRUCache[bytes, SentReply](MAX_REPLIES)
        self._interrupted = LRUCache[str | bytes, list[SentReply]](MAX_REPLIES)
        """Unfinished replies, by their request's `_parent_key`, which a retry shares."""

    def rejected(self, exchange: Exchange, checked: Checked, fault: LoopFault) -> None:
        self.scorecard.note_request(self._previous_reply(checked), exchange, fault)

    def answer(self, exchange: Exchange, checked: Checked) -> tuple[MockResponse, TurnKind | None]:
        request, before = checked.conversation, self._previous_reply(checked)
        # The API accepts this, so it is only a warning, but the tool ran on incomplete input.
        misread = (f for f in exchange.findings if f.rule == resume_after_stop.id and f.subject)
        faults = (LoopFault(exchange.say(finding), finding.rule) for finding in misread)
        self.scorecard.note_request(before, exchange, next(faults, None))

        body = ({"tools": before.tools} if request.is_thread else {}) | request.fields
        # Runs repeat exactly, and yet two requests that differ never get the same ids.
        newest = [message.data for message in request.messages[-1:]]
        unique = Digest()([self._seed, self._times_played.total(), body | {"messages": newest}])
        choices, ids = Random(self._seed), Random(unique)
        options = ReplyOptions(
            body, choices, ids, before.turn, self.scorecard.output_tools, before.called
        )

        plans = {kind: plan for kind in self._kinds if (plan := kind.build(options))}
        left = (kind for kind in self._enabled_kinds if kind in plans and kind not in before.played)
        kind = min(left, key=self._rank, default=None)
        plan = plans[kind] if kind else final_reply(options)
        response = build_response(plan, options, request, bool(kind and kind.breaks_off))
        self._times_played[kind] += 1

        played = before.played | {kind} if kind else before.played
        tools = body.get("tools") if body.get("thread") else None
        called = frozenset(block["name"] for block in plan.blocks if block["type"] == TOOL_USE)
        reply = SentReply(
            kind, played, before.turn + 1, before.first_message, tools, called, plan.markers
        )
        self.scorecard.note_reply(reply, possible=plans)
        self._by_message[response.message["id"]] = reply
        self._by_first_message[reply.first_message] = reply
        if kind and kind.interrupts:
            self._interrupted.setdefault(_parent_key(checked), []).append(reply)
        return response, kind

    def _rank(self, kind: TurnKind) -> tuple[bool, int, bool]:
        """The sort key: kinds that may end a loop come last, and the least played come first."""
        return kind.interrupts, self._times_played[kind], kind is not SINGLE_CALL

    def _previous_reply(self, checked: Checked) -> SentReply:
        reply = self._linked_reply(checked)
        # After a broken stream, a client may go back further than the request that got it.
        latest = self._by_first_message.get(reply.first_message) if reply.turn else None
        return latest if latest and latest.kind and latest.kind.breaks_off else reply

    def _linked_reply(self, checked: Checked) -> SentReply:
        request, parent = checked.conversation, _parent_key(checked)
        if retried := self._interrupted.get(parent):
            return retried.pop()
        if isinstance(parent, str) and (linked := self._by_message.get(parent)):
            return linked
        first_message = _first_message_digest(checked)
        has_history = request.is_thread or "a" in request.messages.sides
        if has_history and (latest := self._by_first_message.get(first_message)):
            return latest
        # A loop that we cannot follow must still come to an end.
        is_mid_turn = request.last.results or not request.last.user_messages
        played = frozenset(
            kind for kind in self._enabled_kinds if is_mid_turn and self._times_played[kind]
        )
        return SentReply(played=played, first_message=first_message)


def _parent_key(checked: Checked) -> str | bytes:
    """Returns the id of the reply that the request links to, or else its first message's digest."""
    candidate = checked.link.candidate
    return candidate.exchange if candidate else _first_message_digest(checked)


def _first_message_digest(checked: Checked) -> bytes:
    first = b"".join(message.normal_hash for message in checked.conversation.messages[:1])
    return Digest().of_bytes(first).encode()
