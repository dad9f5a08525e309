"""Plays each kind of turn once in a conversation, and then ends it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from cachetools import LRUCache

from turnguard.pipeline.exchange import Exchange
from turnguard.testing.mock.kinds import SINGLE_CALL, Kind, ending
from turnguard.testing.mock.performance import Performance, perform
from turnguard.testing.mock.stage import Stage
from turnguard.testing.mock.verdicts import Scorecard
from turnguard_rules.checker import Checked
from turnguard_rules.checks.echo.resume_after_stop import resume_after_stop
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Json

# Far more than the conversations that a test suite has open at once.
MOST_PLAYS = 2_000


@dataclass(frozen=True, slots=True)
class Play:
    """One reply, and where it leaves its conversation."""

    kind: Kind | None = None
    played: frozenset[Kind] = frozenset()
    turn: int = 0
    opening: bytes = b""
    """The conversation's first message."""
    tools: Json = None
    """Kept for a thread, whose later requests leave them out."""


class Improviser:
    def __init__(self, kinds: Sequence[Kind], seed: int) -> None:
        self.scorecard = Scorecard(kinds)
        self._seed = seed
        self._deck = Random(seed).sample(kinds, len(kinds))
        self._times = Counter[Kind | None]()
        self._by_message = LRUCache[str, Play](MOST_PLAYS)
        self._by_opening = LRUCache[bytes, Play](MOST_PLAYS)
        self._interrupted = LRUCache[str | bytes, list[Play]](MOST_PLAYS)
        """By what the request followed, since its retry follows the same."""

    def rejected(self, checked: Checked, reason: str) -> None:
        self.scorecard.carried_on(self._play_before(checked).kind, reason)

    def answer(self, asked: Exchange, checked: Checked) -> tuple[Performance, Kind | None]:
        request, before = checked.conversation, self._play_before(checked)
        # The API accepts this, so it is only a warning. But the tool ran on half of its input.
        misread = [f for f in asked.findings if f.rule == resume_after_stop.id and f.subject]
        self.scorecard.carried_on(before.kind, asked.say(misread[0]) if misread else "")

        body = ({"tools": before.tools} if request.is_thread else {}) | request.fields
        # Runs repeat exactly, and yet two requests that differ never get the same ids.
        newest = [message.data for message in request.messages[-1:]]
        unique = Digest()([self._seed, self._times.total(), body | {"messages": newest}])
        stage = Stage(body, Random(self._seed), Random(unique), before.turn)

        drafts = {kind: draft for kind in self._deck if (draft := kind.write(stage))}
        kind = min((k for k in drafts if k not in before.played), key=self._rank, default=None)
        performance = perform(drafts[kind] if kind else ending(stage), stage, request)
        self._times[kind] += 1
        self.scorecard.played(kind, possible=drafts)

        played = before.played | {kind} if kind else before.played
        tools = body.get("tools") if body.get("thread") else None
        play = Play(kind, played, before.turn + 1, before.opening, tools)
        self._by_message[performance.message["id"]] = self._by_opening[play.opening] = play
        if kind and kind.interrupts:
            self._interrupted.setdefault(_followed(checked), []).append(play)
        return performance, kind

    def _rank(self, kind: Kind) -> tuple[bool, int, bool]:
        """What may end a loop comes last. The next conversation starts with what this missed."""
        return kind.interrupts, self._times[kind], kind is not SINGLE_CALL

    def _play_before(self, checked: Checked) -> Play:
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
    """The id of the reply that the request links to, or else its first message."""
    return checked.link.candidate.exchange if checked.link.candidate else _opening(checked)


def _opening(checked: Checked) -> bytes:
    first = b"".join(message.meaning for message in checked.conversation.messages[:1])
    return Digest().of_bytes(first).encode()
