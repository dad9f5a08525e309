"""Finds the edit that invalidated what an earlier request had put in the prompt cache."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import orjson

from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.history.diff import diff
from turnguard_rules.history.prompt import ORDER, Prompt, differing_messages, rank
from turnguard_rules.history.values import differ_only_in_time, leaves
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.message import Message
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.model.vocabulary import DIRECT_CALLER

# Sending one of these defaults explicitly does not invalidate the cache.
_DEFAULTS: Object = {
    "speed": "standard",
    "tool_choice": {"type": "auto", "disable_parallel_tool_use": False},
    "thinking": {"type": "disabled"},
    "output_config": {"effort": "high"},
}
# On some models these invalidate the whole prompt, so they are blamed if nothing else is.
_MAY_INVALIDATE_ALL = (
    "thinking",
    "output_config",
    "output_format",
    "context_management",
    "anthropic_beta",
)
_NOUNS = {
    ChangedPart.PAIR: "old messages",
    ChangedPart.MESSAGES: "old messages",
    ChangedPart.CALL: "an old tool call",
    ChangedPart.RESULT: "an old tool result",
    ChangedPart.BLOCK: "a block of an old message",
    ChangedPart.THINKING: "old thinking",
    ChangedPart.TOOLS: "a tool",
    ChangedPart.SYSTEM: "the system prompt",
}

FREE_FORM = ("input_schema", "input")


def invalidating_edits(before: Prompt, after: Prompt, end: Path) -> Iterator[Change]:
    """Yields the edits to what `before` cached up to `end`, with the likeliest cause first.

    The messages are compared lazily, only after all earlier edits have been consumed.
    """
    in_fields = field_changes(before.fields, after.fields)
    yield from _up_to(end, in_fields)
    is_thread = any(continued_thread(prompt.fields) for prompt in (before, after))
    if end[0] == "messages" and not is_thread:
        old, new = ({"messages": side} for side in differing_messages(before, after))
        yield from _up_to(end, diff(old, new) + reordered_keys(old, new))
    yield from (change for change in in_fields if change.field in _MAY_INVALIDATE_ALL)


def field_changes(before: Object, after: Object) -> list[Change]:
    """Returns the changes to the prompt outside `messages`."""
    (old, old_places), (new, new_places) = _as_cached(before), _as_cached(after)
    changes = diff(old, new) + reordered_keys(old, new)
    for n, change in enumerate(changes):
        if change.field == "tools":
            is_gone = change.op == "removed" and len(change.path) == 2
            index = (old_places if is_gone else new_places)[int(change.path[1])]
            changes[n] = replace(change, path=("tools", index, *change.path[2:]))
    return changes


def is_unintended(change: Change) -> bool:
    """Whether only a timestamp or the tools' order changed, so that a cache hit was intended."""
    return _is_timestamp(change) or (change.part, change.op) == (ChangedPart.TOOLS, "moved")


def cause_of(change: Change) -> str:
    """Returns a generic description of the change, by which cache misses can be grouped."""
    if change.part is ChangedPart.SETTING:
        return f"`{change.field}` changed"
    if change.op == "moved" and change.path[-1] in FREE_FORM:
        return f"keys reordered in {_NOUNS[change.part]}"
    if _is_timestamp(change):
        return f"a timestamp in {_NOUNS[change.part]}"
    if change.part is ChangedPart.TOOLS:
        if change.op == "moved":
            return "tools reordered"
        return f"a tool {'edited' if len(change.path) > 2 else change.op}"
    if change.part is ChangedPart.SYSTEM:
        return "the system prompt edited"
    verb = {"added": "inserted", "removed": "dropped"}.get(change.op, change.op)
    return f"{_NOUNS[change.part]} {verb}"


def _up_to(end: Path, changes: Iterable[Change]) -> list[Change]:
    last = rank(end)
    read = (c for c in changes if c.field in ORDER and c.part is not ChangedPart.UNREAD)
    cached = (change for change in read if rank(change.path)[: len(last)] <= last)
    return sorted(cached, key=lambda change: rank(change.path))


def _as_cached(fields: Object) -> tuple[Object, list[int]]:
    """Returns the fields without defaults or deferred tools, and each kept tool's index."""
    tools = [as_object(tool) for tool in as_list(fields.get("tools"))]
    places = [index for index, tool in enumerate(tools) if tool.get("defer_loading") is not True]
    settings = {
        name: _without_default(fields.get(name), value) for name, value in _DEFAULTS.items()
    }
    loaded = [
        _without_default(tools[index], {"allowed_callers": [DIRECT_CALLER]}) for index in places
    ]
    return fields | settings | {"tools": loaded}, places


def _without_default(value: Json, default: Json) -> Json:
    """Returns the value without its default parts, or None if nothing is left."""
    if isinstance(value, dict) and isinstance(default, dict):
        return {key: item for key, item in value.items() if item != default.get(key)} or None
    return None if value == default else value


def _is_timestamp(change: Change) -> bool:
    return change.op == "edited" and all(
        isinstance(old, str) and isinstance(new, str) and differ_only_in_time(old, new)
        for _, old, new in leaves(change.old, change.new)
    )


def reordered_keys(before: Object, after: Object) -> list[Change]:
    """Finds schemas and call inputs whose keys changed order, as maps do in some languages.

    They enter the prompt as they were written, so the order alone invalidates the cache.
    """
    old = dict(_free_form(before))
    return [
        Change(
            "moved",
            path,
            f"the keys of {dotted(path)} came in another order",
            ChangedPart.TOOLS if path[0] == "tools" else ChangedPart.CALL,
        )
        for path, value in _free_form(after)
        if _is_reordered(old.get(path), value)
    ]


def _free_form(body: Object) -> Iterator[tuple[Path, Json]]:
    for index, tool in enumerate(as_list(body.get("tools"))):
        yield ("tools", index, "input_schema"), as_object(tool).get("input_schema")
    for index, message in enumerate(as_list(body.get("messages"))):
        for block in Message(index, message).blocks:
            if block.is_call:
                yield (*block.path, "input"), block.data.get("input")


def _is_reordered(old: Json, new: Json) -> bool:
    if old is new or (written := canonical_json(old)) is None:
        return False
    return written == canonical_json(new) and orjson.dumps(old) != orjson.dumps(new)
