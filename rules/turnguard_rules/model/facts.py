"""What the cache keeps of a message, in place of its content."""

from typing import Self

from msgspec import Struct

from turnguard_rules.model.media import MediaFacts
from turnguard_rules.model.message import Message

# The memory for a message's facts, for each of its ids, and for each image or document.
FACTS_BYTES, ID_BYTES, MEDIA_BYTES = 80, 100, 300

SIDES = {"user": "u", "assistant": "a"}


# The garbage collector skips these. A full cache would otherwise pause traffic while it was walked.
class Facts(Struct, eq=False, gc=False):
    """They say nothing about the message's position, so they hold wherever it is sent again."""

    side: str
    """`u` for the user, `a` for the assistant, and `s` for any other role."""
    features: frozenset[str]
    ids: tuple[str, ...]
    media: tuple[MediaFacts, ...] = ()
    is_routine: bool = False
    """See `routine_facts`."""
    normal_hash: bytes = b""
    """`Message.normal_hash`, once it has been asked for."""
    has_no_secret: bool = False

    @classmethod
    def of(cls, message: Message) -> Self:
        ids = tuple([block.id for block in message.blocks if block.id])
        media = tuple([each.facts() for each in message.media]) if message.media else ()
        return cls(SIDES.get(message.role, "s"), message.features(), ids, media)

    def size(self) -> int:
        items = ID_BYTES * len(self.ids) + MEDIA_BYTES * len(self.media)
        return FACTS_BYTES + items + len("".join(self.ids))
