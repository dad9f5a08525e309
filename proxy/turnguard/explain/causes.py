"""Picks the changes in a request that could have caused a given fault.

Healthy clients change something on most turns: they stamp the time in the system prompt, clear old
results or slide a window. Such changes do not cause a fault somewhere else.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from turnguard.base.record import FindingRecord
from turnguard.explain.faults import REJECTED
from turnguard_rules import RULES
from turnguard_rules.checks.rule import Needs
from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import as_object, as_text

Predicate = Callable[[Change], bool]


def causes(changes: list[Change], fault: FindingRecord, path: Path, text: str) -> list[Change]:
    """Returns the likely causes of the fault at `path`, whose calls and tools `text` names."""
    found = (list(filter(test, changes)) for test in _tests(changes, fault, path, text))
    nearest = next(filter(None, found), [])
    return sorted(nearest, key=lambda change: not _mentioned_calls(change, text))


def narrowed(change: Change, text: str) -> Change:
    """Returns the change with only the calls that the text mentions, if it mentions any."""
    return replace(change, calls=_mentioned_calls(change, text) or change.calls)


def mentions(text: str, name: str) -> bool:
    """Returns whether the text contains this id or name as a whole word."""
    pattern = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    return bool(name and name in text and re.search(pattern, text))


def _tests(
    changes: list[Change], fault: FindingRecord, path: Path, text: str
) -> Iterator[Predicate]:
    """Yields tests for a cause, the strongest first. The first test with a match decides."""
    if path[0] == "response":
        return
    if path == ("messages",):
        yield lambda c: c.field == "messages" and c.edits_prompt and c.op != "edited"
    elif path[0] == "messages":

        def touches_message(c: Change) -> bool:
            return (
                bool(_mentioned_calls(c, text)) or _is_at(c, path) or _is_adjacent(c, path, changes)
            )

        yield lambda c: c.field == "messages" and c.edits_prompt and touches_message(c)
    elif path == ("tools",):
        yield lambda c: _mentions_tool_change(c, text)
    else:
        yield lambda c: _is_at(c, path)
        yield lambda c: c.field == path[0] and (c.field != "tools" or c.path[:2] == path[:2])

    rule = fault["rule"]
    if rule == "thinking-prefix-changed":
        yield lambda c: c.edits_prompt
    if rule == REJECTED or (rule in RULES and Needs.TOOLS in RULES[rule].needs):
        yield lambda c: _mentions_tool_change(c, text)
    if rule in RULES and Needs.TOOLS in RULES[rule].needs:
        # Such a rule may report a removed tool without knowing the tool's name.
        yield lambda c: c.field == "tools" and c.op == "removed" and len(c.path) == 2
    if path == ("tools",):
        yield lambda c: c.field == "tools" and c.edits_prompt
    if path[0] != "messages":
        yield lambda c: c.part is ChangedPart.SETTING and mentions(text, c.field)
    # A request that one model accepts may be refused by another.
    yield lambda c: c.field == "model" and (rule == REJECTED or mentions(text, as_text(c.old)))


def _mentioned_calls(change: Change, text: str) -> frozenset[str]:
    return frozenset(call for call in change.calls if mentions(text, call))


def _is_at(change: Change, path: Path) -> bool:
    # The path of a removed block or tool refers to the earlier request.
    is_gone = change.op == "removed" and isinstance(change.path[-1], int)
    return not is_gone and change.path[: len(path)] == path[: len(change.path)]


def _is_adjacent(change: Change, path: Path, changes: list[Change]) -> bool:
    """Returns whether the change added, removed or moved something in or next to the message."""
    if change.op == "edited" or not isinstance(index := path[1], int):
        return False
    start = _index_now(change, changes)
    if len(change.path) > 2:
        return start == index
    return start - 1 <= index <= start + (0 if change.op == "removed" else _length(change))


def _index_now(change: Change, changes: list[Change]) -> int:
    """Returns the index, in the later request, of the change's first message or of its gap."""
    index = int(change.path[1])
    if change.op != "removed":
        return index
    whole = [c for c in changes if c.field == "messages" and len(c.path) == 2]
    index -= sum(_length(c) for c in whole if c.op == "removed" and c.path < change.path[:2])
    for added in sorted((c for c in whole if c.op == "added"), key=lambda c: c.path):
        index += _length(added) if int(added.path[1]) <= index else 0
    return index


def _length(change: Change) -> int:
    messages = change.old or change.new
    return len(messages) if isinstance(messages, list) else 1


def _mentions_tool_change(change: Change, text: str) -> bool:
    """Returns whether the text mentions the added or removed tool, or the edited field."""
    if change.field != "tools" or not change.edits_prompt:
        return False
    if len(change.path) > 2:
        return mentions(text, str(change.path[2]))
    tool = as_object(change.old or change.new)
    return mentions(text, as_text(tool.get("name") or tool.get("type")))
