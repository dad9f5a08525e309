"""Compares the echo, which is the request's copy of the prior response, with what the API sent."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path
from turnguard_rules.model.provenance import Author
from turnguard_rules.model.turn import Outline, Turn, argument_digests
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.reply import blocks_to_echo


class Match(NamedTuple):
    sent: Outline
    block: Block
    echoed: Outline


class Echo:
    def __init__(self, request: Conversation, prior: Turn) -> None:
        self.path: Path = ("messages", request.last.assistant_messages[-1].index)
        self._digest = request.digest
        self.is_whole = prior.complete_outline
        """Whether a correct echo has this response's blocks and no others."""
        self.kept: list[Match] = []
        """The blocks that both have, in the order that the API sent them."""
        self.dropped: list[tuple[int, Outline]] = []
        """The blocks that the echo lacks, each with its index in the response."""
        self.added: list[tuple[Block, Outline]] = []

        copy = [(b, Outline.of(b, request.digest)) for b in blocks_to_echo(request.last.assistant)]
        self.is_exact = prior.blocks == tuple([echoed for _, echoed in copy])
        if self.is_exact:
            self.kept = [Match(echoed, block, echoed) for block, echoed in copy]
        else:
            self._align(copy, prior)

    def _align(self, copy: list[tuple[Block, Outline]], prior: Turn) -> None:
        unmatched: defaultdict[tuple[str, str], deque[tuple[Block, Outline]]] = defaultdict(deque)
        for block, echoed in copy:
            unmatched[echoed.identity].append((block, echoed))
        # Match from the end, because earlier responses of the same turn may have the same text.
        for place, sent in reversed(list(enumerate(prior.blocks))):
            if copies := unmatched.get(sent.identity):
                self.kept.append(Match(sent, *copies.pop()))
            else:
                self.dropped.append((place, sent))
        self.kept.reverse()
        self.dropped.reverse()
        leftover = (copy for copies in unmatched.values() for copy in copies)
        self.added = sorted(leftover, key=lambda copy: copy[0].path)

    @classmethod
    def of(cls, request: Conversation, prior: Turn) -> "Echo | None":
        """Returns None if the request has no copy of the response, as on a thread."""
        has_copy = request.last.assistant_messages and not request.is_thread
        return cls(request, prior) if has_copy else None

    def with_lost_arguments(self) -> list[Match]:
        """Returns the calls whose echo drops or changes an argument that the model gave."""
        edited = (m for m in self.kept if m.sent.arguments and m.sent.content != m.echoed.content)
        return [
            match
            for match in edited
            # An input that is not an object belongs to tool-use-malformed.
            if isinstance(match.block.data.get("input"), dict)
            and set(match.sent.arguments) - argument_digests(match.block, self._digest).keys()
        ]

    def first_moved(
        self, concerns: Callable[[Outline], bool], among_themselves: bool = False
    ) -> Block | None:
        """Returns the first kept block that matches `concerns` and has changed position."""
        kept = [m for m in self.kept if concerns(m.sent)] if among_themselves else self.kept
        as_echoed = sorted(kept, key=lambda match: match.block.path)
        for sent, echoed in zip(kept, as_echoed, strict=True):
            if sent is not echoed and concerns(echoed.sent):
                return echoed.block
        return None


def unchanged_blocks(request: Conversation, prior: Turn) -> dict[Path, Author]:
    """Returns the signed or encrypted blocks known to be unmodified, with their authors."""
    found: dict[Path, Author] = {}
    for index in request.messages.having(*THINKING) if prior.foreign_thinking else ():
        for block in request.messages[index].blocks:
            if models := prior.foreign_thinking.get(request.digest(block.signature)):
                found[block.path] = Author(models[0], models[-1])
    if prior.models and (echo := Echo.of(request, prior)):
        for sent, block, echoed in echo.kept:
            if sent == echoed and (block.signature or (sent.content and not block.is_call)):
                found[block.path] = Author(prior.models[0], prior.models[-1])
    return found
