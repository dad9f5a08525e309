"""Finds the response that a request answers.

Real clients edit their history and system prompt, and share session headers among agents,
so none of those identifies a conversation. The ids and signatures that the API made do.
We call them anchors.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Rounds
from turnguard_rules.model.shape import as_text
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import TOOL_RESULT, TOOL_USE
from turnguard_rules.turns.reply import Reply

# Each anchor costs a lookup. If this many match nothing, the turn was never stored.
MAX_ANCHORS = 16
# How many earlier turns are searched for the conversation when the last turn is unknown.
MAX_OLDER_TURNS = 8
ANY_QUESTION = ""
NO_STORE = "the store did not answer"


class LinkKind(StrEnum):
    EXACT = "exact"
    PROBABLE = "probable"
    NONE = "none"


class Context(NamedTuple):
    """What must match, besides an anchor, for a link to be exact. Both fields are digests."""

    credential: str
    question: str
    """The user turn that the response answered."""


class Candidate(NamedTuple):
    """A stored turn that a request may be linked to."""

    turn: Turn
    context: Context
    exchange: str
    conversation: str


class Link(NamedTuple):
    kind: LinkKind
    reason: str
    candidate: Candidate | None = None
    conversation: str | None = None
    foreign: bool = False
    """True if the turn belongs to another credential, and so must not be revealed to the client."""

    @classmethod
    def exact(cls, candidate: Candidate) -> "Link":
        return cls(LinkKind.EXACT, "one stored response matches", candidate, candidate.conversation)

    @property
    def exact_turn(self) -> Turn | None:
        return self.candidate.turn if self.candidate and self.kind is LinkKind.EXACT else None


Lookup = Callable[[str, Context | None], Sequence[Candidate]]
"""Returns up to two distinct candidates with an anchor, within the context if one is given."""


class Anchor(NamedTuple):
    key: str
    weak: bool = False
    """True if a miss proves nothing, because clients edit text and invent result ids."""
    result_of: str = ""


class LinkQuery:
    """The anchors and the context by which a request is linked. Older ones are read on demand."""

    def __init__(self, body: SplitBody, credential: str, digest: Digest) -> None:
        self._digest = digest
        self._messages = body
        self._rounds = rounds = Rounds(body)
        self._thread = continued_thread(body.fields)
        if self._thread is not None:
            self.context = Context(credential, ANY_QUESTION)
            self._anchors = [_thread_anchor(self._thread, digest)]
            return
        # The last round has the echo, and the round before it has the question that it answers.
        self.context = Context(credential, digest.of_bytes(body.normal_hash(rounds.user_turn(-2))))
        self._echo = self._blocks(rounds.assistant_turn(-1))
        self._anchors = _disambiguated(_anchors(self._echo, digest), rounds, -2, digest)

    def anchors(self) -> Iterator[Anchor]:
        """Yields the anchors of the last round, newest first."""
        yield from self._anchors
        if self._thread is not None:
            return
        echoed = {block.id for block in self._echo}
        for block in self._blocks(self._rounds.user_turn(-1)):
            if block.type == TOOL_RESULT and block.id not in echoed:
                yield Anchor(self._digest(block.id), weak=True)

    def older(self) -> Iterator[str]:
        """Yields the newest anchor of each of a few earlier assistant turns."""
        for back in range(MAX_OLDER_TURNS) if self._thread is None else ():
            blocks = self._blocks(self._rounds.assistant_turn(-2 - back))
            yield from (anchor.key for anchor in _anchors(blocks, self._digest)[:1])

    def _blocks(self, turn: list[int]) -> list[Block]:
        return [block for index in turn for block in self._messages[index].blocks]


def link(link_query: LinkQuery, lookup: Lookup) -> Link:
    missed: list[Anchor] = []
    reason = "it echoes no response"
    for anchor in islice(link_query.anchors(), MAX_ANCHORS):
        reason = "no stored response matches"
        found = lookup(anchor.key, None)
        if len(found) > 1:
            found = lookup(anchor.key, link_query.context) or found
        # Two people can get the same short reply to the same question.
        is_coincidence = anchor.weak and all(
            c.context.credential != link_query.context.credential for c in found
        )
        if len(found) == 1 and not is_coincidence:
            return _grade(found[0], link_query.context, missed)
        if anchor.weak:
            continue
        if found:
            return Link(LinkKind.NONE, "several responses carry the same id")
        missed.append(anchor)
    return Link(LinkKind.NONE, reason, conversation=_older_conversation(link_query, lookup))


def _grade(candidate: Candidate, context: Context, missed: list[Anchor]) -> Link:
    turn = candidate.turn
    if missed and turn.stop_reason == TOOL_USE:
        # No later response is possible in this turn, so the client forged any such server result.
        missed = [a for a in missed if all(a.result_of != call.id for call in turn.open_calls)]
    if candidate.context.credential != context.credential:
        reason = "the credential differs"
        return Link(LinkKind.PROBABLE, reason, candidate, candidate.conversation, foreign=True)
    if not turn.is_reliable:
        reason = "the response broke off or was damaged"
    elif context.question not in (ANY_QUESTION, candidate.context.question):
        reason = "the user turn before the response differs"
    elif missed:
        reason = "the turn ends on a response that was not seen"
    else:
        return Link.exact(candidate)
    return Link(LinkKind.PROBABLE, reason, candidate, candidate.conversation)


def _older_conversation(link_query: LinkQuery, lookup: Lookup) -> str | None:
    for key in link_query.older():
        found = lookup(key, None)
        if len(found) == 1 and found[0].context.credential == link_query.context.credential:
            return found[0].conversation
    return None


def context_of(reply: Reply, credential: str, found: Link) -> Context:
    request = reply.request
    question = request.rounds.user_turn(request.rounds.last_with_user_turn)
    if not question and request.thread and found.candidate:
        return Context(credential, found.candidate.context.question)
    return Context(credential, request.digest.of_bytes(request.messages.normal_hash(question)))


def anchors_of(reply: Reply, context: Context) -> dict[str, Context]:
    """Returns the keys to store a response under, each with the context that must match."""
    digest, rounds = reply.request.digest, reply.request.rounds
    own = _anchors([*reply.resumed, *reply.blocks], digest)
    if reply.resumed:
        inherited = {anchor.key for anchor in _anchors(reply.resumed, digest)}
        own = [anchor for anchor in own if anchor.key not in inherited]
    own = _disambiguated(own, rounds, rounds.last_with_user_turn, digest)
    anchors = {anchor.key: context for anchor in own}
    if message_id := as_text(reply.message.get("id")):
        anchors[_thread_anchor(message_id, digest).key] = Context(context.credential, ANY_QUESTION)
    return anchors


def _disambiguated(
    anchors: list[Anchor], rounds: Rounds, previous: int, digest: Digest
) -> list[Anchor]:
    """Combines a text-only anchor with the assistant turn of the round `previous`.

    Many conversations have the same short reply, and the turn before it tells them apart.
    """
    if len(anchors) != 1 or not anchors[0].weak or not (turn := rounds.assistant_turn(previous)):
        return anchors
    before = digest.of_bytes(rounds.messages.normal_hash(turn))
    return [Anchor(digest([anchors[0].key, before]), weak=True), *anchors]


def _thread_anchor(message_id: str, digest: Digest) -> Anchor:
    return Anchor(digest(["thread", message_id]))


def _anchors(blocks: Iterable[Block], digest: Digest) -> list[Anchor]:
    """Returns the anchors of one assistant turn, newest first."""
    anchors: list[Anchor] = []
    closing: list[Block] = []
    after = ""
    for block in blocks:
        if block.type == "text":
            closing.append(block)
        elif block.id and block.is_call:
            anchors.append(Anchor(digest(block.id)))
            closing, after = [], block.id
        elif block.signature:
            anchors.append(Anchor(digest(block.signature)))
        elif block.id and block.is_server_result:
            anchors.append(Anchor(digest(["result", block.id]), result_of=block.id))
            closing, after = [], block.id
    # Whitespace is ignored, because clients join and trim text blocks in different ways.
    if closing and (text := "".join([word for block in closing for word in block.text.split()])):
        anchors.append(Anchor(digest(["text", after, text]), weak=True))
    return anchors[::-1]
