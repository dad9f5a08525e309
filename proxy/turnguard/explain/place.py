"""Picks the items to show around a path. Nothing here needs a store."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from turnguard.explain.items import RESPONSE, Item, content_items, message_items
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json

# This keeps the offending block on the first screen.
ITEMS_BEFORE_FOCUS = 2
MAX_ITEMS = 30

_LISTS = ("messages", "tools", "system")


@dataclass(frozen=True, slots=True)
class Pane:
    title: str
    items: list[Item] = field(default_factory=list)
    focus: Path = ()
    remark: str = ""
    """This is shown after the title."""
    source: str = ""
    """This is the id of the exchange that the items come from, if that is another exchange."""
    note: str = ""
    """This says why items are missing."""
    before: int = 0
    after: int = 0
    """`before` and `after` count the items that were left out on each side."""

    def cut(self, most: int = MAX_ITEMS) -> "Pane":
        """Returns the items around the focus, or else the last items, which is where calls are."""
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
    """Returns the items of the message, tool, field or response that contains the path."""
    if path[:1] == RESPONSE:
        content = redact(value_at(response, ("content",)))
        return content_items(exchange, (*RESPONSE, "content"), "assistant", content)
    if path in ((), ("body",), ("messages",)):
        return []
    container = path[:2] if path[0] in _LISTS else path[:1]
    value = value_at(request, container)
    # Redact the value with its field name, which may be the only sign that it is a secret.
    name, value = redact({container[0]: value}).popitem()
    if path[0] == "messages" and isinstance(path[1], int) and value is not None:
        return message_items(exchange, path[1], value)
    item = Item.of(exchange, (name, *container[1:]), "", value)
    if value is None:
        item.is_stored, item.state = False, "missing"
    return [item]
