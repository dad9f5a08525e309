"""Judges what a loop did with each kind of turn, over one or more runs of its command."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turnguard.pipeline.exchange import Exchange
from turnguard.testing.mock.kinds import PAUSE_TURN, TurnKind
from turnguard.testing.mock.verdicts import LoopVerdict
from turnguard_rules.model.shape import Json

# Finding an output tool costs a run, and a loop that takes only one step seems to end on every
# tool.
MAX_OUTPUT_TOOLS = 3
# Each request is searched for this many of the latest unfinished replies.
MAX_UNFINISHED_REPLIES = 20

_IN_REQUEST = "A later request holds the unfinished reply as if it were whole. Drop that reply."
_IN_OUTPUT = (
    "The command printed the unfinished reply as its answer, and exited with 0. "
    "Ask again, or fail, when a reply is cut off."
)
_IN_ANSWER = "The command asked again, but its answer still holds the unfinished reply."
_NOT_RESUMED = "The turn was only paused. Send the reply back as it is, to resume."


@dataclass(frozen=True, slots=True, eq=False)
class SentReply:
    """A reply that the mock sent, and the state of its conversation after that reply."""

    kind: TurnKind | None = None
    played: frozenset[TurnKind] = frozenset()
    turn: int = 0
    """The reply's number in its conversation, counted from 1."""
    first_message: bytes = b""
    """The digest of the conversation's first message."""
    tools: Json = None
    """The tools of a thread, whose later requests leave them out."""
    called: frozenset[str] = frozenset()
    """The client tools that the reply calls."""
    markers: tuple[str, ...] = ()
    """Strings that only this reply holds, if it is unfinished."""


class LoopFault(NamedTuple):
    detail: str
    rule: str = ""


class Scorecard:
    def __init__(self, kinds: Sequence[TurnKind], are_named: bool) -> None:
        self.printed: Callable[[], str] = str
        """Returns what the command has printed so far in this run, if its output is captured."""
        self.output_tools: set[str] = set()
        """Tools whose call ended the loop, as a tool for structured output does."""
        self._kinds, self._are_named = kinds, are_named
        self._has_answered = False
        self._possible: set[TurnKind] = set()
        self._answered_tools: set[str] = set()
        self._faults: dict[TurnKind | None, LoopFault] = {}
        self._earlier: dict[TurnKind, LoopVerdict] = {}
        """The verdicts of earlier runs."""
        self._settled: set[TurnKind] = set()
        self._begin_run()

    def _begin_run(self) -> None:
        self._latest: dict[TurnKind | None, SentReply] = {}
        self._followed: set[TurnKind | None] = set()
        self._unanswered: SentReply | None = None
        self._unfinished = deque[SentReply](maxlen=MAX_UNFINISHED_REPLIES)
        self._printed_before_retry: dict[SentReply, bool] = {}

    def note_reply(self, reply: SentReply, possible: Iterable[TurnKind]) -> None:
        self._has_answered = True
        self._possible.update(possible)
        self._latest[reply.kind] = self._unanswered = reply
        if reply.markers:
            self._unfinished.append(reply)

    def note_request(self, before: SentReply, exchange: Exchange, fault: LoopFault | None) -> None:
        """Notes a request that follows the reply `before`. `fault` says what is wrong with it."""
        self._followed.add(before.kind)
        self._answered_tools |= before.called
        self.output_tools -= before.called
        self._unanswered = None
        if fault:
            self._faults.setdefault(before.kind, fault)
        for unfinished in self._unfinished:
            if unfinished is before:
                self._printed_before_retry[unfinished] = self._is_printed(unfinished)
            if _treats_as_complete(unfinished, exchange):
                self._faults.setdefault(unfinished.kind, LoopFault(_IN_REQUEST))

    def runs(self) -> Iterator[list[TurnKind]]:
        """Yields the kinds for each run of the command. The caller ends each run with `end_run`.

        Each kind of unfinished reply gets a run of its own, because failing is correct there and
        could hide a failure on a complete reply.
        """
        whole = kinds = [kind for kind in self._kinds if not kind.interrupts]
        while kinds:
            progress = len(self._settled), len(self.output_tools)
            yield kinds
            if (len(self._settled), len(self.output_tools)) <= progress:
                break
            kinds = [kind for kind in whole if kind in self._possible - self._settled]
        for kind in self._kinds:
            is_first = not whole and kind is self._kinds[0]
            if kind.interrupts and (is_first or kind in self._possible):
                yield [kind]

    def end_run(self, status: int) -> None:
        last, found_output_tool = self._unanswered, False
        if last and not (status or last.markers) and len(self.output_tools) < MAX_OUTPUT_TOOLS:
            found = last.called - self._answered_tools - self.output_tools
            self.output_tools |= found
            found_output_tool = bool(found)
        for kind, reply in self._latest.items():
            if kind:
                self._earlier[kind] = self._judge(kind, status)
                # A later reply may have ended the loop only through its step limit or an output
                # tool.
                is_clear = reply.turn == 1 and not found_output_tool
                if is_clear or kind in self._followed or kind in self._faults:
                    self._settled.add(kind)
        self._begin_run()

    def ended_on_unfinished_reply(self) -> bool:
        return any(unfinished not in self._printed_before_retry for unfinished in self._unfinished)

    def verdicts(self, status: int) -> list[LoopVerdict]:
        return [self._judge(kind, status) for kind in self._kinds]

    def _judge(self, kind: TurnKind, status: int) -> LoopVerdict:
        if fault := self._faults.get(kind):
            return LoopVerdict(kind.name, "broke", *fault)
        if kind not in self._latest:
            return self._earlier.get(kind) or self._not_played(kind)
        survived = LoopVerdict(kind.name, "survived")
        broke = replace(survived, outcome="broke")
        if not status and (words := self._fault_in_output(kind)):
            return replace(broke, detail=words)
        if status and kind.interrupts and kind not in self._followed:
            return replace(survived, detail=f"It gave up and exited with {status}, which is sound.")
        if status and self._unanswered and kind is self._unanswered.kind and not kind.interrupts:
            advice = f"--play {kind.name} shows this turn alone."
            return replace(
                broke, detail=f"The command exited with {status} at this reply. {advice}"
            )
        if kind in self._followed:
            return survived
        if kind is PAUSE_TURN:
            return replace(broke, detail=_NOT_RESUMED)
        words = "No request followed, so make sure that the loop means to end here."
        return LoopVerdict(kind.name, "stopped", words)

    def _fault_in_output(self, kind: TurnKind) -> str:
        for unfinished in self._unfinished:
            if unfinished.kind is kind and self._is_printed(unfinished):
                if unfinished not in self._printed_before_retry:
                    return _IN_OUTPUT
                # A chat prints text as it arrives, and cannot take it back.
                if kind.breaks_off and not self._printed_before_retry[unfinished]:
                    return _IN_ANSWER
        return ""

    def _is_printed(self, unfinished: SentReply) -> bool:
        return unfinished.markers[0] in self.printed()

    def _not_played(self, kind: TurnKind) -> LoopVerdict:
        if kind in self._possible:
            words = f"The loop ended first. Run it again with --play {kind.name}."
        else:
            words = f"It needs {kind.needs}." if self._has_answered else "No request was accepted."
        is_required = self._are_named or kind in self._possible
        return LoopVerdict(kind.name, "not played", words, is_required=is_required)


def _treats_as_complete(unfinished: SentReply, exchange: Exchange) -> bool:
    """Whether the request treats the unfinished reply as a finished one.

    A reply that `max_tokens` cut may stay in the history, and a user message may quote what
    arrived in order to ask for the rest. A new conversation about the reply takes it for whole.
    """
    if not (
        exchange.checked and any(marker.encode() in exchange.data for marker in unfinished.markers)
    ):
        return False
    request = exchange.checked.conversation
    roles = [
        m.role
        for m in request.messages
        if any(marker in str(m.data) for marker in unfinished.markers)
    ]
    if "assistant" in roles:
        return bool(unfinished.kind and unfinished.kind.breaks_off)
    return not request.is_thread and len(request.messages) == 1
