"""What the API said to one request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from turnguard_rules.model.shape import Object

Outcome = Literal["accepted", "rejected", "failed"]


@dataclass(frozen=True, slots=True)
class ProbeResponse:
    outcome: Outcome
    """Only a 400 is a rejection. A rate limit or an outage says nothing about the request."""
    status: int | None = None
    error: str | None = None
    request_id: str | None = None
    message: Object = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join(str(part) for part in (self.status, self.error) if part)


Send = Callable[[Object], ProbeResponse]
