"""Reads token counts and prompt cache use from a response."""

from typing import NamedTuple

from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import TOOL_RESULT


class CacheUse(NamedTuple):
    """How one prompt used the cache."""

    read: int = 0
    written: int = 0
    uncached: int = 0
    is_summed: bool = False
    """True if the counts sum a server tool's iterations, and so overstate the prompt."""
    diagnosis: str = ""
    """The type of the API's `cache_miss_reason`, if the request asked for one."""
    diagnosed_tokens: int = 0

    @classmethod
    def of(cls, response: Object, first_usage: Json = None) -> "CacheUse":
        """`first_usage` is the usage in `message_start`, if the response was streamed."""
        usage, is_summed = as_object(response.get("usage")), False
        steps = map(as_object, as_list(usage.get("iterations")))
        if first := next((step for step in steps if step.get("type") == "message"), None):
            usage = first
        elif _ran_a_server_tool(response):
            # Some gateways start a stream with zeros.
            is_summed = not any(_prompt_counts(as_object(first_usage)))
            usage = usage if is_summed else as_object(first_usage)
        reason = as_object(as_object(response.get("diagnostics")).get("cache_miss_reason"))
        missed = _count(reason.get("cache_missed_input_tokens"))
        return cls(*_prompt_counts(usage), is_summed, as_text(reason.get("type")), missed)

    @property
    def cached(self) -> int:
        """The number of prompt tokens in the cache after the request."""
        return self.read + self.written

    def rewritten_tokens(self, cached_before: int) -> int:
        """Returns how many previously cached tokens were written again instead of being read."""
        # In summed counts, later iterations read what the first wrote, which would hide the loss.
        read = 0 if self.is_summed else self.read
        return max(min(cached_before - read, self.written), 0)


class Tokens(NamedTuple):
    input_tokens: int
    """The size of the whole prompt, including cache reads and cache writes."""
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int

    @classmethod
    def of(cls, usage: Object) -> "Tokens":
        read, written, uncached = _prompt_counts(usage)
        return cls(read + written + uncached, _count(usage.get("output_tokens")), read, written)


def _prompt_counts(usage: Object) -> tuple[int, int, int]:
    return (
        _count(usage.get("cache_read_input_tokens")),
        _count(usage.get("cache_creation_input_tokens")),
        _count(usage.get("input_tokens")),
    )


def _ran_a_server_tool(response: Object) -> bool:
    kinds = (as_text(as_object(block).get("type")) for block in as_list(response.get("content")))
    return any(kind.endswith("_" + TOOL_RESULT) for kind in kinds)


def _count(value: Json) -> int:
    # Implausible counts are dropped, so that sums cannot overflow the store's columns.
    return value if type(value) is int and 0 <= value < 1 << 31 else 0
