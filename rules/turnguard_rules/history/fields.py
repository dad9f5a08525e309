"""Diffs everything outside `messages`: the tools, the system prompt and the settings."""

from collections import Counter
from collections.abc import Iterator

import orjson

from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.history.sequences import align, matches
from turnguard_rules.history.values import Leaf, differ_only_in_masks, is_same, leaves
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.shape import Json, Object, as_list, as_object, listed, shown
from turnguard_rules.model.tools import Tool

# These fields are compared separately, or are meant to differ in every request.
_NOT_SETTINGS = {"messages", "system", "tools", "cache_control", "thread", "diagnostics"}
# Claude Code rewrites this block of `system` in healthy use.
_BILLING_BLOCK = "x-anthropic-billing-header:"
# This is longer than any model name or container id.
MAX_QUOTED_SETTING_LENGTH = 80


def tool_changes(before: Json, after: Json) -> Iterator[Change]:
    if is_same(before, after):
        return
    old, new = _tools(before), _tools(after)
    for key, (index, tool, data) in old.items():
        if key not in new:
            summary = f"the tool `{shown(tool.label)}` was removed"
            yield Change("removed", ("tools", index), summary, ChangedPart.TOOLS, old=data)
    for key, (index, tool, data) in new.items():
        name = f"the tool `{shown(tool.label)}`"
        if key not in old:
            part = ChangedPart.UNREAD if tool.deferred else ChangedPart.TOOLS
            yield Change("added", ("tools", index), f"{name} was added", part, new=data)
            continue
        for leaf in leaves(old[key][2], data):
            summary = f"`{leaf.name}` of {name} {leaf.verb}"
            path = ("tools", index, *leaf.path)
            yield Change(leaf.op, path, summary, ChangedPart.TOOLS, leaf.old, leaf.new)
    was, now = [key for key in old if key in new], [key for key in new if key in old]
    if was != now:
        stayed = {now[j] for _, j in matches(was, now)}
        moved = [key for key in now if key not in stayed]
        names = listed([f"`{shown(label)}`" for label, _ in moved])
        summary = f"the tools were reordered: {names} moved"
        labels = [[label for label, _ in keys] for keys in (was, now)]
        yield Change(
            "moved", ("tools", new[moved[0]][0]), summary, ChangedPart.TOOLS, labels[0], labels[1]
        )


def _tools(value: Json) -> dict[tuple[str, int], tuple[int, Tool, Object]]:
    """Returns the tools without their default fields, keyed by label and occurrence number."""
    found = {}
    seen = Counter[str]()
    for index, data in enumerate(map(as_object, as_list(value))):
        tool = Tool.read(data, Digest())
        given = {key: field for key, field in data.items() if key in tool.fields or key == "name"}
        found[tool.label, seen[tool.label]] = index, tool, given
        seen[tool.label] += 1
    return found


def system_changes(before: Json, after: Json) -> Iterator[Change]:
    old, new = _system(before), _system(after)

    def name(block: Block) -> str:
        is_alone = len(old) <= 1 and len(new) <= 1
        return "the system prompt" if is_alone else f"the system prompt at {dotted(block.path)}"

    _, gaps = align(old, new, lambda block: block.text)
    lost = {block.text: block for olds, _ in gaps for block in olds}
    moved = {block.text for _, news in gaps for block in news} & lost.keys()
    for olds, news in gaps:
        for block in (block for block in news if block.text in moved):
            summary = f"{name(block)} was moved there from {dotted(lost[block.text].path)}"
            yield Change("moved", block.path, summary, ChangedPart.SYSTEM)
        olds, news = ([b for b in side if b.text not in moved] for side in (olds, news))
        for n in range(max(len(olds), len(news))):
            block = news[n] if n < len(news) else olds[n]
            was, now = (side[n].text if n < len(side) else None for side in (olds, news))
            if was and now and differ_only_in_masks(was, now):
                continue
            leaf = Leaf(block.path, was, now)
            yield Change(
                leaf.op, leaf.path, f"{name(block)} {leaf.verb}", ChangedPart.SYSTEM, was, now
            )


def _system(value: Json) -> list[Block]:
    blocks = read_blocks(("system",), value or None)
    return [block for block in blocks if not block.text.startswith(_BILLING_BLOCK)]


def setting_changes(before: Object, response: Object, after: Object) -> Iterator[Change]:
    old, new = _settings(before), _settings(after)
    # The API chooses the container, and the client must send it back only mid-turn.
    given = as_object(response.get("container")).get("id")
    if given and ("container" in new or response.get("stop_reason") == "tool_use"):
        old["container"] = as_object(old.get("container")) | {"id": given}
    if all(as_object(side.get("container")).keys() <= {"id"} for side in (old, new)):
        for side in (old, new):
            side["container"] = as_object(side.get("container")).get("id")
    for leaf in leaves(old, new):
        yield Change(
            leaf.op, leaf.path, _setting_summary(leaf), ChangedPart.SETTING, leaf.old, leaf.new
        )


def _settings(body: Object) -> Object:
    settings = {key: value for key, value in body.items() if key not in _NOT_SETTINGS}
    if isinstance(container := settings.get("container"), str):
        settings["container"] = {"id": container}
    return settings


def _setting_summary(leaf: Leaf) -> str:
    was, now = _quoted(leaf.old), _quoted(leaf.new)
    if was and now:
        return f"`{leaf.name}` changed from {was} to {now}"
    if now and leaf.op == "added":
        return f"`{leaf.name}` was set to {now}"
    return f"`{leaf.name}` {'was left out' if leaf.op == 'removed' else leaf.verb}"


def _quoted(value: Json) -> str:
    if isinstance(value, int | float):
        return orjson.dumps(value).decode()
    return (
        shown(value) if isinstance(value, str) and len(value) <= MAX_QUOTED_SETTING_LENGTH else ""
    )
