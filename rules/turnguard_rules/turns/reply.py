"""`Reply`: the view of one response that rules read, and the `Turn` that is stored for it."""

from dataclasses import replace
from itertools import islice

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.delivery import INTACT, Delivery
from turnguard_rules.model.message import Block, Message
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import CarriedState, Round
from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.model.tool_loop import first_question, latest_question
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Call, Outline, Turn, Wait, argument_digests
from turnguard_rules.model.usage import CacheUse
from turnguard_rules.model.vocabulary import THINKING, TOOL_USE

# A digest for every message would make the store grow quadratically with a conversation. These
# checkpoints locate an edit exactly near either end, and within a range in between.
FIRST_CHECKPOINTS, SPREAD_CHECKPOINTS, LAST_CHECKPOINTS = 4, 8, 8
# A stored turn must stay small, however long its conversation is.
MAX_ARGUMENTS, MAX_FOREIGN_BLOCKS, MAX_STEPS = 32, 64, 48


class Reply:
    def __init__(
        self,
        request: Conversation,
        prior: Turn | None,
        message: Object,
        delivery: Delivery = INTACT,
        faulty_blocks: tuple[str, ...] = (),
    ) -> None:
        """`prior` must come from an exact link. `faulty_blocks` is copied into the turn."""
        self.request = request
        self.message = message
        self.delivery = delivery
        self.stop_reason = as_text(message.get("stop_reason"))
        self._prior = prior
        self._faulty_blocks = faulty_blocks

        last = request.last
        self.resumed = [] if last.user_messages else last.assistant
        """The blocks of the same assistant turn that came before this response."""
        own = Message(len(request.messages), {**message, "role": "assistant"})
        if last.user_messages:
            self._round = Round([own], last.carried)
        else:
            self._round = Round([own], CarriedState(last.open_calls), list(last.owed.values()))
        self.blocks = own.blocks
        self._unread = {own.blocks[place] for place in delivery.unread}
        self.turn = self._build_turn()

    @property
    def owed(self) -> list[Block]:
        """The client calls that need a result, including those of the turn's earlier responses."""
        return list(self._round.owed.values())

    @property
    def final_blocks(self) -> list[Block]:
        """The blocks after the last `fallback` block. The API may have truncated earlier ones."""
        fallback = self._round.fallback
        return self.blocks[self.blocks.index(fallback) + 1 :] if fallback else self.blocks

    @property
    def prompt_tokens(self) -> int:
        """The size of the prompt, or 0 if the usage does not show it."""
        use = CacheUse.of(self.message)
        return 0 if use.is_summed or self._round.compaction else use.cached + use.uncached

    @property
    def open_calls(self) -> list[Block]:
        return list(self._round.open_calls.values())

    def path_of(self, block: Block) -> Path:
        """Returns the block's path in the response, or that of `content` for an earlier block."""
        is_own = block.path[:2] == ("messages", len(self.request.messages))
        return ("response", *block.path[2:]) if is_own else ("response", "content")

    def _build_turn(self) -> Turn:
        request, open_calls = self.request, self.open_calls
        container_id, expires_at = self._container()
        adds_tools = bool(request.tool_additions or request.compaction or self._round.compaction)
        resumes_thread = request.is_thread and not request.last.user_messages
        has_thread = bool(request.fields.get("thread"))
        return Turn(
            stop_reason=self.stop_reason,
            models=self._models(),
            blocks=tuple(
                self._outline(b) for b in blocks_to_echo(self.blocks) if b not in self._unread
            ),
            complete_outline=not (self.resumed or resumes_thread or self._unread),
            is_reliable=self.delivery.is_reliable,
            client_calls=tuple(map(Call.of, self._round.owed.values())),
            open_calls=tuple(map(Call.of, open_calls)),
            waits={call.id: self._wait(call) for call in open_calls} if open_calls else {},
            running=self._running(),
            start_unseen=request.start_unseen,
            container_id=container_id,
            container_expires_at=expires_at,
            tools=self._tools(),
            tools_extended=adds_tools or request.has_unlisted_tools,
            system=request.system,
            prefix=self._prefix(),
            questions=self._questions() if self._round.owed else (),
            cached_tokens=(cached := CacheUse.of(self.message).cached),
            time=request.now if cached else None,
            faulty_blocks=self._faulty_blocks,
            foreign_thinking=self._foreign_thinking(),
            steps=tuple(islice(request.steps(), MAX_STEPS)) if has_thread else (),
            prompt_tokens=self.prompt_tokens if has_thread else 0,
        )

    def _questions(self) -> tuple[str, str]:
        rounds, digest = self.request.rounds, self.request.digest
        return first_question(rounds, digest), latest_question(rounds, digest)

    def _outline(self, block: Block) -> Outline:
        outline = Outline.of(block, self.request.digest)
        if block.type != TOOL_USE:
            return outline
        arguments = islice(argument_digests(block, self.request.digest), MAX_ARGUMENTS)
        return replace(outline, arguments=tuple(arguments))

    def _foreign_thinking(self) -> dict[str, tuple[str, ...]]:
        known = self._prior.foreign_thinking if self._prior else {}
        # The oldest are kept, because the API names the first block that it cannot verify.
        if self.is_from_claude or len(known) >= MAX_FOREIGN_BLOCKS:
            return known
        signed = (block for block in self.blocks[:MAX_FOREIGN_BLOCKS] if block.signature)
        return known | {self.request.digest(block.signature): self._models() for block in signed}

    @property
    def is_from_claude(self) -> bool:
        served = self._models()[0] or self.request.model
        return not served or "claude" in served.lower()

    def _models(self) -> tuple[str, ...]:
        if fallback := self._round.fallback:
            return (as_text(as_object(fallback.data.get("to")).get("model")),)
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


def blocks_to_echo(blocks: list[Block]) -> list[Block]:
    """Returns the blocks of a response that a client must send back.

    That is all of them, except empty text, which the API refuses, and what another model left
    unfinished before a `fallback` block.
    """
    kept = [block for block in blocks if block.type != "text" or block.text]
    fallbacks = [place for place, block in enumerate(kept) if block.type == "fallback"]
    if not fallbacks:
        return kept
    answered = {block.id for block in blocks if block.is_server_result}

    def is_abandoned(block: Block) -> bool:
        if block.type in THINKING or block.type in (TOOL_USE, "connector_text"):
            return True
        return block.is_call and block.id not in answered

    return [b for b in kept[: fallbacks[-1]] if not is_abandoned(b)] + kept[fallbacks[-1] :]
