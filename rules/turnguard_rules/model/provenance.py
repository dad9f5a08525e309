"""What is known of a refused request beyond its body, for deciding whose fault it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from turnguard_rules.model.paths import Path


class Author(NamedTuple):
    served: str
    """The model that wrote a block, as its response named it."""
    asked: str
    """The model that the client had asked for."""


@dataclass(frozen=True, slots=True)
class Provenance:
    is_verbatim: bool = False
    """The body is whole, and is just what the upstream was sent."""
    unchanged: Mapping[Path, Author] = field(default_factory=dict)
    """The signed and encrypted blocks that are known to be as a response gave them."""
