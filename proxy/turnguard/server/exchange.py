"""Everything that is learned about one request while it is handled."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from turnguard.redaction import Redactor
from turnguard.server.answers import Refusal
from turnguard.server.capture import Capture
from turnguard.store.record import Action
from turnguard_rules import Finding
from turnguard_rules.conversation import Conversation
from turnguard_rules.link import Link
from turnguard_rules.reply import Reply
from turnguard_rules.shape import Json


@dataclass(slots=True)
class Exchange:
    method: str
    target: str
    headers: Sequence[tuple[str, str]]
    redactor: Redactor
    credential: str
    """A digest."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    began: float = field(default_factory=time.time)
    clock: float = field(default_factory=time.perf_counter)

    body: Json = None
    size: int = 0
    request: Conversation | None = None
    link: Link | None = None
    """None if the request is of a kind that is not checked."""
    findings: list[Finding] = field(default_factory=list)
    action: Action = "forwarded"

    status: int | None = None
    response_headers: Sequence[tuple[str, str]] = ()
    capture: Capture | None = None
    reply: Reply | None = None
    refusal: Refusal | None = None
    failure: str | None = None

    check_seconds: float = 0
    save_seconds: float = 0
    first_byte_seconds: float | None = None
    conversation: str | None = None

    def elapsed(self) -> float:
        return time.perf_counter() - self.clock

    def broke(self, reason: str) -> None:
        # Clients may hang up as soon as they have read message_stop.
        if not (self.capture and self.capture.message):
            self.failure = self.failure or reason
