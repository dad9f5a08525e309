"""Digests, which let rules compare content that is never kept."""

from dataclasses import dataclass, field
from hashlib import sha256

import orjson

from turnguard_rules.model.shape import Json


def canonical_json(value: Json) -> bytes | None:
    """The same bytes for equal values, or None for one that orjson cannot write."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return None


@dataclass(frozen=True, slots=True)
class Digest:
    """Keyed, so that nobody can test a guess against a stored digest."""

    key: bytes = field(default=b"", repr=False)

    def __call__(self, value: Json) -> str:
        # Values too deep to write all digest alike, so no rule claims that one changed.
        return self.of_bytes(canonical_json(value) or b"")

    def of_bytes(self, data: bytes) -> str:
        return sha256(self.key + data).hexdigest()[:16]
