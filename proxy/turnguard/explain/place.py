"""The place that a path points at, among its neighbours. It needs no store."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from turnguard.explain.items import RESPONSE, Item, content_items, message_items
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json

# Few enough that the offending block is on the first screen.
ITEMS_BEFORE_FOCUS = 2
MOST_ITEMS = 30

_LISTS = ("messages", "tools", "system")


@dataclass(frozen=True, slots=True)
class Pane:
    title: str
    items: list[Item] = field(default_factory=list)
    focus: Path = ()
    remark: str = ""
    """A few facts, to follow the title."""
    source: str = ""
    """The other exchange that it comes from."""
    note: str = ""
    """Why it holds less than one would expect."""
    before: int = 0
    after: int = 0
    """How many items are left out on each side."""

    def cut(self, most: int = MOST_ITEMS) -> "Pane":
        """The part around the focus, or else the end, where calls are."""
        items = self.items
        hit = next((n for n, item in enumerate(items) if item.is_at(self.focus)), len(items))
        start = max(min(hit - ITEMS_BEFORE_FOCUS, len(items) - most), 0)
        kept = items[start : start + most]
        return replace(self, items=kept, before=start, after=len(items) - start - len(kept))


def items_at(
    exchange: str,
    path: Path,
    request: Json,
    response: Json = None,
    redact: Callable[[Json], Json] = lambda value: value,
) -> list[Item]:
    """The message, the tool, the field or the response that holds the path."""
    if path[:1] == RESPONSE:
        content = redact(value_at(response, ("content",)))
        return content_items(exchange, (*RESPONSE, "content"), "assistant", content)
    if path in ((), ("body",), ("messages",)):
        return []
    holder = path[:2] if path[0] in _LISTS else path[:1]
    value = value_at(request, holder)
    # With its name, which can be all that marks a value as secret.
    name, value = redact({holder[0]: value}).popitem()
    if path[0] == "messages" and isinstance(path[1], int) and value is not None:
        return message_items(exchange, path[1], value)
    item = Item.of(exchange, (name, *holder[1:]), "", value)
    if value is None:
        item.is_stored, item.state = False, "missing"
    return [item]
