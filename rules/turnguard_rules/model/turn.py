"""The facts kept from one response: ids, names and digests, never content.

Stores keep these as JSON under the fields' names, so a new field needs a default, and a renamed
one a migration.
"""

from dataclasses import dataclass, field

from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.steps import Step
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
    """One block of a reply, as far as an echo of it can be compared."""

    type: str
    key: str
    """What picks the block out: a call's id, or a digest of a signature or text."""
    name: str = ""
    content: str = ""
    """A digest of a call's input, of thinking text, or of what the API encrypted."""
    caller: str = ""
    """The id of the code execution call that made this one."""
    arguments: tuple[str, ...] = field(default=(), compare=False)
    """Only in a stored turn: see `argument_digests`."""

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
    """What only the API can read, in a server result or a summary."""
    content = block.get("content")
    holders = (block, *map(as_object, as_list(content) or [content]))
    return [value for h in holders for key, value in h.items() if key in _ENCRYPTED and value]


def argument_digests(call: Block, digest: Digest) -> dict[str, str]:
    """The names of a call's arguments, by a digest of name and value.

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
    """The names of the model that served it: as the API gave it, and as it was asked for."""
    blocks: tuple[Outline, ...] = ()
    complete_outline: bool = True
    """False if the echo may rightly hold more: earlier responses, or blocks we could not read."""
    is_reliable: bool = True
    """False if it broke off or was damaged. No rule compares a request with such a turn."""

    client_calls: tuple[Call, ...] = ()
    open_calls: tuple[Call, ...] = ()
    waits: dict[str, Wait] = field(default_factory=dict, compare=False)
    running: tuple[str, ...] = ()
    """The async calls of a thread that still owe their final result."""
    start_unseen: bool = False
    """A thread that began out of our sight: its earlier calls are unknown, not absent."""

    container_id: str | None = None
    container_expires_at: str | None = None

    tools: Tools | None = None
    """The tools of the request that opened the oldest open call, or else of this request."""
    tools_extended: bool = False
    """Messages have added tools that `tools` does not list."""

    system: str | None = None
    prefix: tuple[tuple[int, str], ...] = ()
    """Digests of the first N messages, for a few N. Kept when the reply holds thinking."""

    questions: tuple[str, ...] = field(default=(), compare=False)
    """Digests of the request's first and latest question, while a tool loop goes on."""
    cached_tokens: int = field(default=0, compare=False)
    """How much of the prompt the cache held once the response was made."""
    time: float | None = field(default=None, compare=False)

    faulty_blocks: tuple[str, ...] = field(default=(), compare=False)
    """Digests of the history's blocks that the upstream sent broken."""
    foreign_thinking: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """The `models` of the history's thinking that Claude did not write, by the block's key."""
    steps: tuple[Step, ...] = field(default=(), compare=False)
    """The latest steps of a thread's tool loop, newest first."""
    prompt_tokens: int = field(default=0, compare=False)
    """The size of a thread's prompt, where it is known."""


NO_TURN = Turn(stop_reason="")
"""Stands in for a prior response that is not known. It holds nothing to compare with."""
