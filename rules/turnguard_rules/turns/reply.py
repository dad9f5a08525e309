"""A response, read as the next step of the request that it answers."""

from collections.abc import Set
from itertools import repeat

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.message import Block, Message
from turnguard_rules.model.paths import Path
from turnguard_rules.model.questions import first_question, latest_question
from turnguard_rules.model.rounds import Carried, Round
from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Call, Outline, Turn, Wait
from turnguard_rules.model.usage import CacheUse
from turnguard_rules.model.vocabulary import THINKING, TOOL_USE

# A digest for every message would make stored turns grow with the square of a conversation.
# These pin an edit to one message near either end, and to a range in between.
FIRST_CHECKPOINTS, SPREAD_CHECKPOINTS, LAST_CHECKPOINTS = 4, 8, 8


class Reply:
    def __init__(
        self,
        request: Conversation,
        prior: Turn | None,
        message: Object,
        unread: Set[int] = frozenset(),
    ) -> None:
        """`prior` must be an exact link. `unread` are blocks that a stream gave only in part."""
        self.request = request
        self.message = message
        self._prior = prior
        self._unread = unread

        asked = request.last
        self.resumed = [] if asked.user_messages else asked.assistant
        """The blocks of the same assistant turn that came before this response."""
        own = Message(len(request.messages), {**message, "role": "assistant"})
        if asked.user_messages:
            self._round = Round([own], asked.carried)
        else:
            self._round = Round([own], Carried(asked.open_calls), list(asked.owed.values()))
        self.blocks = own.blocks
        self.turn = self._facts()

    @property
    def open_calls(self) -> list[Block]:
        return list(self._round.open_calls.values())

    def path_of(self, block: Block) -> Path:
        """Where the response shows the block, or its content if the block is an older one."""
        is_own = block.path[:2] == ("messages", len(self.request.messages))
        return ("response", *block.path[2:]) if is_own else ("response", "content")

    def _facts(self) -> Turn:
        request, open_calls = self.request, self.open_calls
        container_id, expires_at = self._container()
        adds_tools = bool(request.tool_additions or request.compaction or self._round.compaction)
        resumes_thread = request.is_thread and not request.last.user_messages
        return Turn(
            stop_reason=as_text(self.message.get("stop_reason")),
            models=self._models(),
            blocks=tuple(map(Outline.of, self._comparable(), repeat(request.digest))),
            complete_outline=not (self.resumed or resumes_thread or self._unread),
            client_calls=tuple(map(Call.of, self._round.owed.values())),
            open_calls=tuple(map(Call.of, open_calls)),
            waits={call.id: self._wait(call) for call in open_calls} if open_calls else {},
            running=self._running(),
            start_unseen=request.start_unseen,
            container_id=container_id,
            container_expires_at=expires_at,
            tools=self._tools(),
            tools_extended=adds_tools or request.holds_unlisted_tools,
            system=request.system,
            prefix=self._prefix(),
            questions=(first_question(request), latest_question(request))
            if self._round.owed
            else (),
            cached_tokens=(cached := CacheUse.of(self.message).held),
            time=request.now if cached else None,
        )

    def _comparable(self) -> list[Block]:
        if not self._unread:
            return to_echo(self.blocks)
        unread = {block for index, block in enumerate(self.blocks) if index in self._unread}
        return [block for block in to_echo(self.blocks) if block not in unread]

    def _models(self) -> tuple[str, ...]:
        if handover := self._round.fallback:
            return (as_text(as_object(handover.data.get("to")).get("model")),)
        return tuple(dict.fromkeys((as_text(self.message.get("model")), self.request.model)))

    def _wait(self, call: Block) -> Wait:
        if self._prior and (wait := self._prior.waits.get(call.id)):
            return Wait(wait.since, wait.round_trips + 1)
        return Wait(self.request.now)

    def _running(self) -> tuple[str, ...]:
        request = self.request
        if not request.fields.get("thread"):
            return ()
        running = dict.fromkeys(request.thread.running if request.thread else (), True)
        for round in request.rounds:
            running.update((result.id, result.is_running) for result in round.results)
        return tuple(id for id, still in running.items() if still)

    def _container(self) -> tuple[str | None, str | None]:
        given = as_object(self.message.get("container"))
        if given_id := as_text(given.get("id")):
            return given_id, as_text(given.get("expires_at")) or None
        # Later responses of a turn may leave the container out.
        prior, sent = self._prior, self.request.container_id
        if prior and (known := prior.container_id) and (sent == known or self.request.resumes_code):
            return known, prior.container_expires_at
        return sent, None

    def _tools(self) -> Tools | None:
        prior = self._prior
        if prior and prior.tools and any(c.id in self._round.open_calls for c in prior.open_calls):
            return prior.tools
        return self.request.tools

    def _prefix(self) -> tuple[tuple[int, str], ...]:
        request = self.request
        if request.is_thread or not any(block.type in THINKING for block in self.blocks):
            return ()
        count = request.last.start if self.resumed else len(request.messages)
        counts = {
            *range(1, FIRST_CHECKPOINTS + 1),
            *(count * step // SPREAD_CHECKPOINTS for step in range(SPREAD_CHECKPOINTS)),
            *range(count - LAST_CHECKPOINTS, count + 1),
        }
        return tuple(request.prefix_digests(sorted(n for n in counts if 0 < n <= count)))


def to_echo(blocks: list[Block]) -> list[Block]:
    """The blocks of a reply that a client must send back.

    That is all of them, except empty text, which the API refuses, and what another model
    left unfinished before a `fallback` block.
    """
    kept = [block for block in blocks if block.type != "text" or block.text]
    handovers = [place for place, block in enumerate(kept) if block.type == "fallback"]
    if not handovers:
        return kept
    answered = {block.id for block in blocks if block.is_server_result}

    def is_abandoned(block: Block) -> bool:
        if block.type in THINKING or block.type in (TOOL_USE, "connector_text"):
            return True
        return block.is_call and block.id not in answered

    return [b for b in kept[: handovers[-1]] if not is_abandoned(b)] + kept[handovers[-1] :]
