"""Facts about where a rejected request's content came from, used to decide whose fault it is."""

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
    """True if the body is complete and is exactly what was sent upstream."""
    unchanged: Mapping[Path, Author] = field(default_factory=dict)
    """The signed or encrypted blocks known to be unmodified, each with the model that wrote it."""
