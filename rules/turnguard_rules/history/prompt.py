"""A request as the prompt cache sees it: tools, then system, then messages, up to a marker."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Self

from turnguard_rules.history.sequences import matches
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.markers import DEFAULT_TTL, all_markers, message_markers, ttl_of
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_object
from turnguard_rules.model.split_body import SplitBody

LIFETIMES = {"5m": 300, "1h": 3600}
# The order of the prompt. Each setting precedes the first part that it always invalidates.
ORDER = (
    "model",
    "tools",
    "speed",
    "system",
    "tool_choice",
    "thinking",
    "output_config",
    "output_format",
    "messages",
)


class Marker(NamedTuple):
    path: Path
    seconds: int


class Prompt(NamedTuple):
    """A request whose messages are parsed only when they are read."""

    fields: Object
    """The top-level fields other than `messages`."""
    keys: Sequence[Hashable]
    """One key for each message. Messages with equal keys are equal."""
    message: Callable[[int], Json]
    message_markers: Sequence[tuple[Path, Json]] = ()

    @classmethod
    def of(cls, body: SplitBody | Object) -> Self:
        split = body if isinstance(body, SplitBody) else SplitBody.of_value(body, Cache())
        return cls(
            split.fields, split.keys, lambda index: split[index].data, message_markers(split)
        )

    def masked(self, redact: Callable[[Json], Json]) -> Self:
        """Returns a redacted prompt, so that masks in a stored request do not look like edits."""
        return self._replace(
            fields=as_object(redact(self.fields)),
            message=lambda index: redact({"messages": [self.message(index)]})["messages"][0],
        )

    def markers(self) -> list[Marker]:
        """Returns the cache markers in prompt order."""
        # The top-level marker stands for one at the end of the last message.
        end = ("messages", max(len(self.keys) - 1, 0))
        return [
            Marker(path or end, LIFETIMES.get(ttl_of(value), LIFETIMES[DEFAULT_TTL]))
            for path, value in all_markers(self.fields, self.message_markers).items()
            if value
        ]


def rank(path: Path) -> tuple[int, ...]:
    """Returns a sort key for the path's position in the prompt, down to the block."""
    steps = path[:4] if path[0] == "messages" else path[:2]
    return ORDER.index(str(path[0])), *(step for step in steps if isinstance(step, int))


def differing_messages(before: Prompt, after: Prompt) -> tuple[list[Json], list[Json]]:
    """Returns both lists of messages, with a shared placeholder for each equal pair.

    The neighbours of a difference are kept, because they contain its calls and results.
    """
    equal = set(matches(before.keys, after.keys))
    placeholders = {
        (old, new): {"role": "user", "content": f"message {old}"}
        for old, new in equal
        if (old - 1, new - 1) in equal and (old + 1, new + 1) in equal
    }

    def listed(prompt: Prompt, side: int) -> list[Json]:
        known = {pair[side]: placeholder for pair, placeholder in placeholders.items()}
        return [known.get(index) or prompt.message(index) for index in range(len(prompt.keys))]

    return listed(before, 0), listed(after, 1)
