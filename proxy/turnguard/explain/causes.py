"""Picks, among the changes that a request made, those that touch what a fault rests on.

Healthy clients change something on most turns: they stamp the time in the system prompt, clear
old results or slide a window. None of that is the cause of a fault somewhere else.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from turnguard.base.record import FindingRecord
from turnguard.explain.faults import REJECTED
from turnguard_rules import RULES
from turnguard_rules.checks.rule import Needs
from turnguard_rules.history.change import Change, Part
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import as_object, as_text

Test = Callable[[Change], bool]


def causes(changes: list[Change], fault: FindingRecord, path: Path, words: str) -> list[Change]:
    """`path` is the fault's place in that request. `words` name its calls, tools and fields."""
    found = (list(filter(test, changes)) for test in _tests(changes, fault, path, words))
    nearest = next(filter(None, found), [])
    return sorted(nearest, key=lambda change: not _named_calls(change, words))


def narrowed(change: Change, words: str) -> Change:
    """The same change, about only those of its calls that the words name, if they name any."""
    return replace(change, calls=_named_calls(change, words) or change.calls)


def names(words: str, name: str) -> bool:
    """Whether the words hold this id or name, and not only a longer one."""
    pattern = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    return bool(name and name in words and re.search(pattern, words))


def _tests(changes: list[Change], fault: FindingRecord, path: Path, words: str) -> Iterator[Test]:
    """From the strongest evidence to the weakest. The first test that any change passes decides."""
    if path[0] == "response":
        return
    if path == ("messages",):
        yield lambda c: c.field == "messages" and c.edits_prompt and c.op != "edited"
    elif path[0] == "messages":

        def touches_message(c: Change) -> bool:
            return bool(_named_calls(c, words)) or _is_at(c, path) or _is_beside(c, path, changes)

        yield lambda c: c.field == "messages" and c.edits_prompt and touches_message(c)
    elif path == ("tools",):
        yield lambda c: _names_tool_change(c, words)
    else:
        yield lambda c: _is_at(c, path)
        yield lambda c: c.field == path[0] and (c.field != "tools" or c.path[:2] == path[:2])

    rule = fault["rule"]
    if rule == "thinking-prefix-changed":
        yield lambda c: c.edits_prompt
    if rule == REJECTED or (rule in RULES and Needs.TOOLS in RULES[rule].needs):
        yield lambda c: _names_tool_change(c, words)
    if rule in RULES and Needs.TOOLS in RULES[rule].needs:
        # Such a rule may speak of a tool that is gone without knowing its name.
        yield lambda c: c.field == "tools" and c.op == "removed" and len(c.path) == 2
    if path == ("tools",):
        yield lambda c: c.field == "tools" and c.edits_prompt
    if path[0] != "messages":
        yield lambda c: c.part is Part.SETTING and names(words, c.field)
    # What one model takes, another may refuse.
    yield lambda c: c.field == "model" and (rule == REJECTED or names(words, as_text(c.old)))


def _named_calls(change: Change, words: str) -> frozenset[str]:
    return frozenset(call for call in change.calls if names(words, call))


def _is_at(change: Change, path: Path) -> bool:
    # The path of a removed block or tool leads into the earlier request.
    is_gone = change.op == "removed" and isinstance(change.path[-1], int)
    return not is_gone and change.path[: len(path)] == path[: len(change.path)]


def _is_beside(change: Change, path: Path, changes: list[Change]) -> bool:
    """Whether it gave the blamed message other blocks or other neighbours."""
    if change.op == "edited" or not isinstance(index := path[1], int):
        return False
    start = _index_now(change, changes)
    if len(change.path) > 2:
        return start == index
    return start - 1 <= index <= start + (0 if change.op == "removed" else _length(change))


def _index_now(change: Change, changes: list[Change]) -> int:
    """Where the later request has the change's first message, or the gap that it left."""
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


def _names_tool_change(change: Change, words: str) -> bool:
    """Whether the words name the tool that came or went, or the field of one that was edited."""
    if change.field != "tools" or not change.edits_prompt:
        return False
    if len(change.path) > 2:
        return names(words, str(change.path[2]))
    tool = as_object(change.old or change.new)
    return names(words, as_text(tool.get("name") or tool.get("type")))
