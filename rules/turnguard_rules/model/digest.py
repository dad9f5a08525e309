"""Digests, which let rules compare content that is never kept."""

from dataclasses import dataclass, field
from hashlib import sha256

import orjson

from turnguard_rules.model.shape import Json


def canonical_json(value: Json) -> bytes | None:
    """Returns JSON with sorted keys, or None if orjson cannot serialize the value."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return None


@dataclass(frozen=True, slots=True)
class Digest:
    """A keyed hash. Without the key, nobody can test a guess against a stored digest."""

    key: bytes = field(default=b"", repr=False)

    def __call__(self, value: Json) -> str:
        # Values that cannot be serialized share one digest, so no rule reports them as changed.
        return self.of_bytes(canonical_json(value) or b"")

    def of_bytes(self, data: bytes) -> str:
        return sha256(self.key + data).hexdigest()[:16]
