"""What a response says of its tokens and the prompt cache."""

from typing import NamedTuple

from turnguard_rules.model.shape import Json, Object, as_object


class CacheUse(NamedTuple):
    read: int
    written: int

    @classmethod
    def of(cls, response: Object) -> "CacheUse":
        usage = as_object(response.get("usage"))
        read, written = (
            usage.get("cache_read_input_tokens"),
            usage.get("cache_creation_input_tokens"),
        )
        return cls(_count(read), _count(written))

    @property
    def held(self) -> int:
        return self.read + self.written

    def written_again(self, held_before: int) -> int:
        """The tokens that were cached, were not read, and were paid for a second time."""
        return max(min(held_before - self.read, self.written), 0)


class Tokens(NamedTuple):
    input_tokens: int
    """The whole prompt, with what was read from the cache and written to it."""
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int

    @classmethod
    def of(cls, usage: Object) -> "Tokens":
        cache = CacheUse.of({"usage": usage})
        prompt = _count(usage.get("input_tokens")) + cache.held
        return cls(prompt, _count(usage.get("output_tokens")), *cache)


def _count(value: Json) -> int:
    # An upstream's number must still fit the store's columns when many are added up.
    return value if type(value) is int and 0 <= value < 1 << 31 else 0
