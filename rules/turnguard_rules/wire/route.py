"""What a request's path says about it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Object
from turnguard_rules.wire.errors import OwnError, own_error


class Endpoint(Enum):
    MESSAGES = auto()
    COUNT_TOKENS = auto()
    BATCH = auto()


@dataclass(frozen=True, slots=True)
class Route:
    endpoint: Endpoint
    model: str = ""
    """Given where the path names it, and the body does not."""
    holds: Callable[[Object], bool] = lambda body: True
    """Whether a body is in the Messages API's shape, where the path cannot tell."""
    error: Callable[[int, str], OwnError] = own_error
    """An answer that makes this platform's clients raise their usual error."""
    encoded_at: Path | None = None
    """Where the body holds the real request, as base64."""
