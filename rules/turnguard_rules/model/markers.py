"""Finds the `cache_control` markers in a request."""

from collections.abc import Iterable

from turnguard_rules.model.message import MARKER
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.model.split_body import SplitBody

DEFAULT_TTL = "5m"


def message_markers(body: SplitBody) -> list[tuple[Path, Json]]:
    """Returns each marker in `messages` with its block's path. Only those messages are parsed."""
    return [pair for index in body.having(MARKER) for pair in body[index].cache_markers.items()]


def all_markers(fields: Object, in_messages: Iterable[tuple[Path, Json]]) -> dict[Path, Json]:
    """Returns each marker by the path of what it marks, in prompt order.

    The top-level marker comes last, under the empty path.
    """
    markers: dict[Path, Json] = {
        (field, index): item["cache_control"]
        for field in ("tools", "system")
        for index, item in enumerate(as_list(fields.get(field)))
        if isinstance(item, dict) and "cache_control" in item
    }
    markers |= dict(in_messages) | {(): fields.get("cache_control")}
    return {path: marker for path, marker in markers.items() if marker is not None}


def ttl_of(marker: Json) -> str:
    return str(as_object(marker).get("ttl") or DEFAULT_TTL)
