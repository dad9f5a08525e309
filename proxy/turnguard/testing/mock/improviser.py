"""Generates the mock's replies: each kind of turn once in a conversation, and then a final reply.
"""

from collections import Counter
from collections.abc import Sequence
from random import Random

from cachetools import LRUCache

from turnguard.pipeline.exchange import Exchange
from turnguard.testing.mock.kinds import SINGLE_CALL, Kind, ending
from turnguard.testing.mock.performance import Performance, perform
from turnguard.testing.mock.scorecard import Fault, Play, Scorecard
from turnguard.testing.mock.stage import Stage
from turnguard_rules.checker import Checked
from turnguard_rules.checks.echo.resume_after_stop import resume_after_stop
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.vocabulary import TOOL_USE

# Far more than the conversations that a test suite has open at once.
MOST_PLAYS = 2_000


class Improviser:
    def __init__(self, kinds: Sequence[Kind], seed: int, are_named: bool) -> None:
        self.scorecard = Scorecard(kinds, are_named)
        self._seed = seed
        self._kinds = Random(seed).sample(kinds, len(kinds))
        self._times = Counter[Kind | None]()
        self.begin_run(kinds)

    def begin_run(self, kinds: Sequence[Kind]) -> None:
        """Forgets every conversation, and from now on plays only these kinds."""
        self._deck = [kind for kind in self._kinds if kind in kinds]
        self._by_message = LRUCache[str, Play](MOST_PLAYS)
        self._by_opening = LRUCache[bytes, Play](MOST_PLAYS)
        self._interrupted = LRUCache[str | bytes, list[Play]](MOST_PLAYS)
        """Unfinished replies, by their request's `_parent_key`, which a retry shares."""

    def rejected(self, asked: Exchange, checked: Checked, fault: Fault) -> None:
        self.scorecard.carried_on(self._play_before(checked), asked, fault)

    def answer(self, asked: Exchange, checked: Checked) -> tuple[Performance, Kind | None]:
        request, before = checked.conversation, self._play_before(checked)
        # The API accepts this, so it is only a warning, but the tool ran on incomplete input.
        misread = (f for f in asked.findings if f.rule == resume_after_stop.id and f.subject)
        faults = (Fault(asked.say(finding), finding.rule) for finding in misread)
        self.scorecard.carried_on(before, asked, next(faults, None))

        body = ({"tools": before.tools} if request.is_thread else {}) | request.fields
        # Runs repeat exactly, and yet two requests that differ never get the same ids.
        newest = [message.data for message in request.messages[-1:]]
        unique = Digest()([self._seed, self._times.total(), body | {"messages": newest}])
        choices, ids = Random(self._seed), Random(unique)
        stage = Stage(body, choices, ids, before.turn, self.scorecard.output_tools, before.called)

        drafts = {kind: draft for kind in self._kinds if (draft := kind.write(stage))}
        left = (kind for kind in self._deck if kind in drafts and kind not in before.played)
        kind = min(left, key=self._rank, default=None)
        draft = drafts[kind] if kind else ending(stage)
        performance = perform(draft, stage, request, bool(kind and kind.breaks_off))
        self._times[kind] += 1

        played = before.played | {kind} if kind else before.played
        tools = body.get("tools") if body.get("thread") else None
        called = frozenset(block["name"] for block in draft.blocks if block["type"] == TOOL_USE)
        play = Play(kind, played, before.turn + 1, before.opening, tools, called, draft.marks)
        self.scorecard.played(play, possible=drafts)
        self._by_message[performance.message["id"]] = self._by_opening[play.opening] = play
        if kind and kind.interrupts:
            self._interrupted.setdefault(_followed(checked), []).append(play)
        return performance, kind

    def _rank(self, kind: Kind) -> tuple[bool, int, bool]:
        """The sort key: kinds that may end a loop come last, and the least played come first."""
        return kind.interrupts, self._times[kind], kind is not SINGLE_CALL

    def _play_before(self, checked: Checked) -> Play:
        play = self._play_followed(checked)
        # After a broken stream, a client may go back further than the request that got it.
        latest = self._by_opening.get(play.opening) if play.turn else None
        return latest if latest and latest.kind and latest.kind.breaks_off else play

    def _play_followed(self, checked: Checked) -> Play:
        request, followed = checked.conversation, _followed(checked)
        if retried := self._interrupted.get(followed):
            return retried.pop()
        if isinstance(followed, str) and (linked := self._by_message.get(followed)):
            return linked
        opening = _opening(checked)
        has_history = request.is_thread or "a" in request.messages.sides
        if has_history and (latest := self._by_opening.get(opening)):
            return latest
        # A loop that we cannot follow must still come to an end.
        is_mid_turn = request.last.results or not request.last.user_messages
        played = frozenset(kind for kind in self._deck if is_mid_turn and self._times[kind])
        return Play(played=played, opening=opening)


def _followed(checked: Checked) -> str | bytes:
    """Returns the id of the reply that the request links to, or else its first message's digest."""
    return checked.link.candidate.exchange if checked.link.candidate else _opening(checked)


def _opening(checked: Checked) -> bytes:
    first = b"".join(message.meaning for message in checked.conversation.messages[:1])
    return Digest().of_bytes(first).encode()
