"""The facts kept from one response: ids, names and digests, never content.

Stores keep these as JSON under the fields' names, so a new field needs a default, and a renamed
one a migration.
"""

from dataclasses import dataclass, field

from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.tool_loop import LoopStep
from turnguard_rules.model.tools import Tools, digest_of_json
from turnguard_rules.model.vocabulary import THINKING

_ENCRYPTED = ("encrypted_content", "encrypted_stdout")


@dataclass(frozen=True, slots=True)
class Call:
    """A call that waits for its result."""

    id: str
    name: str
    type: str = "tool_use"
    caller: str = ""
    """The caller's type, when code made the call."""
    toolset: str = ""
    mcp_server: str = ""

    @classmethod
    def of(cls, block: Block) -> "Call":
        caller = block.caller["type"] if block.from_code else ""
        server = as_text(block.data.get("server_name"))
        return cls(block.id, block.name, block.type, caller, block.toolset, server)

    def as_block(self, path: Path) -> Block:
        data = {
            "name": self.name,
            "input": {},
            "caller": {"type": self.caller},
            "toolset_name": self.toolset,
            "server_name": self.mcp_server,
        }
        return Block(path, self.type, self.id, data)


@dataclass(frozen=True, slots=True)
class Outline:
    """A summary of one block of a response: just enough to compare the client's echo with it."""

    type: str
    key: str
    """Identifies the block: a call's id, or a digest of its signature or text."""
    name: str = ""
    content: str = ""
    """A digest of a call's input, of thinking text, or of what the API encrypted."""
    caller: str = ""
    """The id of the code execution call whose code made this call."""
    arguments: tuple[str, ...] = field(default=(), compare=False)
    """The call's `argument_digests`. Only a stored turn has them."""

    @classmethod
    def of(cls, block: Block, digest: Digest) -> "Outline":
        if block.type == "text":
            return cls(block.type, digest(block.text))
        if block.type in THINKING:
            text = block.text and digest(block.text)
            return cls(block.type, digest(block.signature), content=text)
        if block.is_call:
            caller = as_text(block.caller.get("tool_id")) if block.from_code else ""
            return cls(block.type, block.id, block.name, digest(block.data.get("input")), caller)
        encrypted = _encrypted(block.data)
        return cls(block.type, block.id, content=digest(encrypted) if encrypted else "")

    @property
    def identity(self) -> tuple[str, str]:
        return self.type, self.key


def _encrypted(block: Object) -> list[Json]:
    """Returns the encrypted values in a server result or a compaction block."""
    content = block.get("content")
    holders = (block, *map(as_object, as_list(content) or [content]))
    return [value for h in holders for key, value in h.items() if key in _ENCRYPTED and value]


def argument_digests(call: Block, digest: Digest) -> dict[str, str]:
    """Maps a digest of each argument's name and value to the argument's name.

    Empty arguments are left out, because serializers drop them without harm.
    """
    arguments = as_object(call.data.get("input")).items()
    return {digest_of_json([name, value], digest): name for name, value in arguments if value}


@dataclass(frozen=True, slots=True)
class Wait:
    """How long a server call has been open."""

    since: float | None
    round_trips: int = 0


@dataclass(frozen=True, slots=True)
class Turn:
    stop_reason: str
    models: tuple[str, ...] = ()
    """The model that the response names, then the requested model if that differs."""
    blocks: tuple[Outline, ...] = ()
    complete_outline: bool = True
    """False if a correct echo may have more blocks: from earlier responses, or of unknown form."""
    is_reliable: bool = True
    """False if the response was truncated or damaged. Rules never compare a request with it."""

    client_calls: tuple[Call, ...] = ()
    open_calls: tuple[Call, ...] = ()
    waits: dict[str, Wait] = field(default_factory=dict, compare=False)
    running: tuple[str, ...] = ()
    """The ids of a thread's async calls that have no final result yet."""
    start_unseen: bool = False
    """True for a thread whose start was not seen, so that its earlier calls are unknown."""

    container_id: str | None = None
    container_expires_at: str | None = None

    tools: Tools | None = None
    """The tools of the request that opened the oldest open call, or else of this request."""
    tools_extended: bool = False
    """True if messages have added tools that `tools` does not list."""

    system: str | None = None
    prefix: tuple[tuple[int, str], ...] = ()
    """Pairs of N and a digest of the first N messages. Only kept if the response has thinking."""

    questions: tuple[str, ...] = field(default=(), compare=False)
    """Digests of the request's first and latest user question. Only kept during a tool loop."""
    cached_tokens: int = field(default=0, compare=False)
    """The number of prompt tokens in the prompt cache after this response."""
    time: float | None = field(default=None, compare=False)

    faulty_blocks: tuple[str, ...] = field(default=(), compare=False)
    """Digests of the blocks in the history that were already invalid in the upstream's response."""
    foreign_thinking: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """For each thinking block from another vendor, its `models` by a digest of its signature."""
    steps: tuple[LoopStep, ...] = field(default=(), compare=False)
    """The latest steps of a thread's tool loop, newest first."""
    prompt_tokens: int = field(default=0, compare=False)
    """The size of a thread's prompt, where it is known."""


NO_TURN = Turn(stop_reason="")
"""The empty turn that rules get when the prior response is unknown."""
