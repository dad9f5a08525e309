"""What passes through the pipe. Both ends are this program, so each frame is a pickle."""

import pickle
from struct import Struct
from types import SimpleNamespace
from typing import NamedTuple

from turnguard.config.settings import Settings
from turnguard.pipeline.draft import RecordDraft
from turnguard.pipeline.response import Headers

LENGTH = Struct(">I")


class Start(NamedTuple):
    settings: Settings
    key: bytes
    is_server: bool
    """True for `serve`, whose default limits a store with none of its own may take."""


class SentBodies(NamedTuple):
    """An exchange's bodies, without the messages and tools that the recorder already holds."""

    fields: bytes
    """The request as JSON, less its messages and tools if they are named below."""
    messages: bytes
    """The keys of the messages, joined."""
    tools: bytes | None
    new: dict[bytes, bytes]
    """The JSON text for each key that the recorder lacks."""
    evicted: list[bytes]
    """The keys that it must forget once it has read this exchange."""
    response_headers: Headers
    response: bytes


class Job(NamedTuple):
    draft: RecordDraft
    bodies: SentBodies | None
    """None if they were dropped, because the recorder was too far behind."""


def frame(value: object) -> list[bytes]:
    # `pickle.dumps` would copy a long history several times over as its buffer grew.
    parts: list[bytes] = []
    pickle.dump(value, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    return [LENGTH.pack(sum(map(len, parts))), *parts]
