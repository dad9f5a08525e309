"""`Route`: what a request's URL says about its endpoint, model and provider."""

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
    """The model, if the URL names it instead of the body."""
    holds: Callable[[Object], bool] = lambda body: True
    """Tests whether a body is a Messages API request, for URLs that other formats share."""
    error: Callable[[int, str], OwnError] = own_error
    """Builds an error response that makes this provider's clients raise their usual exception."""
    encoded_at: Path | None = None
    """The path in the body of the real request, if that is wrapped as base64."""
