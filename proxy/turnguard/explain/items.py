"""Prepares blocks for display, each with its path, its findings and its call or results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from turnguard.base.record import CallRecord, FindingRecord, Record
from turnguard.explain.blocks import abridged, full_text, heading, one_line
from turnguard.explain.faults import path_of
from turnguard.explain.values import compact, pretty, preview, readable
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path, dotted, value_at
from turnguard_rules.model.shape import Json, as_list, as_object, as_text, shown
from turnguard_rules.model.tools import Tool
from turnguard_rules.model.vocabulary import TOOL_RESULT

State = Literal["", "answered", "unanswered", "waiting", "open", "paused", "left_out", "missing"]
"""`missing` marks a placeholder for an absent result. The other states describe a call.

`paused` is a server call that was open at the time shown, and may have been resolved since.
`left_out` is a call whose follow-up is not in the export.
"""

RESPONSE = ("response",)


@dataclass(slots=True, eq=False)
class Item:
    exchange: str
    path: Path
    """As in a finding, the path leads into the request unless it starts with `response`."""
    role: str
    value: Json
    block: Block
    is_stored: bool = True
    """This is False for a placeholder, and for a call that only the record lists."""
    findings: list[FindingRecord] = field(default_factory=list)
    message_findings: list[FindingRecord] = field(default_factory=list)
    state: State = ""
    call: "Item | None" = None
    results: "list[Item]" = field(default_factory=list)

    @classmethod
    def of(cls, exchange: str, path: Path, role: str, value: Json) -> "Item":
        return cls(exchange, path, role, value, Block.read(path, value))

    @property
    def place(self) -> str:
        return dotted(self.path)

    @property
    def owner(self) -> str:
        """Returns the path of the message or top-level field that contains the item."""
        return dotted(self.path[: 2 if self.path[0] == "messages" else 1])

    @property
    def place_in_message(self) -> str:
        return self.place[len(self.owner) + 1 :] or self.place

    @property
    def kind(self) -> str:
        if self.role and self.value == []:
            return "no blocks"
        return shown(self.block.type) if self.block.type else ""

    @property
    def heading(self) -> str:
        return heading(self.block)

    @property
    def is_result(self) -> bool:
        return self.block.type.endswith(TOOL_RESULT)

    @property
    def is_content(self) -> bool:
        """Returns False for a tool or a setting, whose `type` is not a block type."""
        return bool(self.block.type) and (bool(self.role) or self.path[0] == "system")

    def is_at(self, path: Path) -> bool:
        """Returns whether the path points at the item, into it, or at its message."""
        is_one_place = path not in ((), ("messages",))
        return is_one_place and self.path[: len(path)] == path[: len(self.path)]

    def is_in_blamed_message(self, path: Path) -> bool:
        """Returns whether the path points at the item's message but at no particular block."""
        names_a_block = path[2:3] == ("content",) and (len(path) > 3 or len(self.path) == 3)
        return path[:1] == ("messages",) and path[:2] == self.path[:2] and not names_a_block

    def inside(self, path: Path) -> str:
        """Returns `key: value` for a path that points inside the item, or else an empty string."""
        steps = path[len(self.path) :]
        if not (steps and self.is_stored and self.is_at(path)):
            return ""
        container = value_at(self.value, steps[:-1])
        value = value_at(abridged(container), steps[-1:])
        is_absent = value is None and steps[-1] not in as_object(container)
        return preview(dotted(steps) + (" is absent" if is_absent else f": {compact(value)}"))

    @property
    def keys_at_fault(self) -> list[str]:
        found = (self.inside(path_of(finding)) for finding in self.findings)
        return list(dict.fromkeys(filter(None, found)))

    @property
    def is_json(self) -> bool:
        """Returns whether to show the item as raw JSON, because the fault is in its structure."""
        return bool(self.keys_at_fault or (self.findings and not self.is_content))

    @property
    def text(self) -> str:
        if not self.is_stored:
            return ""
        if self.path == ("tools",) and as_list(self.value):
            # Tool definitions are long, and the diff shows the parts that matter.
            return ", ".join(Tool.read(tool, Digest()).label for tool in self.value)
        if self.is_json:
            return pretty(abridged(self.value))
        if self.is_content:
            return full_text(self.block.data)
        return readable(self.value) if self.value != "" else '""'

    @property
    def one_line(self) -> str:
        if self.role and self.value == []:
            return ""
        if self.is_stored and self.is_content:
            return one_line(self.block)
        return preview(self.value if self.is_stored and self.path != ("tools",) else self.text)


def message_items(exchange: str, index: int, message: Json) -> list[Item]:
    """Returns at least one item, even for a malformed message."""
    fields = as_object(message)
    role = shown(as_text(fields.get("role")) or "no role")
    if "content" not in fields:
        return [Item.of(exchange, ("messages", index), role, message)]
    return content_items(exchange, ("messages", index, "content"), role, fields["content"])


def history_items(exchange: str, messages: Iterable[Json], start: int = 0) -> list[Item]:
    numbered = enumerate(messages, start)
    return [item for index, sent in numbered for item in message_items(exchange, index, sent)]


def content_items(exchange: str, path: Path, role: str, content: Json) -> list[Item]:
    if isinstance(content, list) and content:
        return [Item.of(exchange, (*path, n), role, block) for n, block in enumerate(content)]
    if isinstance(content, str):
        block = Block(path, "text", "", {"type": "text", "text": content})
        return [Item(exchange, path, role, content, block)]
    return [Item(exchange, path, role, content, Block.read(path, None))]


def response_items(record: Record, body: Json) -> list[Item]:
    """Returns the response's blocks, or the record's calls if the body was not stored."""
    if "content" in as_object(body):
        blocks = content_items(record["id"], (*RESPONSE, "content"), "assistant", body["content"])
        # Also show deltas that belong to no block, and any other field that a finding points at.
        blamed = {path_of(finding)[:2] for finding in record["findings"]}
        shown_fields = (blamed | {(*RESPONSE, "stray_deltas")}) - {(*RESPONSE, "content")}
        fields = [(*RESPONSE, name) for name in body if (*RESPONSE, name) in shown_fields]
        return blocks + [Item.of(record["id"], path, "", body[path[1]]) for path in fields]
    if body is None:
        return [recorded_call(record["id"], n, call) for n, call in enumerate(record["calls"])]
    # An error's message is shown from the record, and a blocked request's from its findings.
    if record["api_error"] or record["action"] == "blocked":
        return []
    return [Item.of(record["id"], RESPONSE, "", body)]


def recorded_call(exchange: str, index: int, call: CallRecord) -> Item:
    data = {"type": call["type"], "id": call["id"], "name": call["name"]}
    item = Item.of(exchange, (*RESPONSE, "calls", index), "assistant", data)
    item.is_stored = False
    return item


def missing_result(call: Item, beside: Item) -> Item:
    """Returns a placeholder for the call's missing result, to be shown after `beside`."""
    data = {"type": TOOL_RESULT, "tool_use_id": call.block.id, "name": call.block.name}
    item = Item.of(beside.exchange, beside.path, beside.role, data)
    item.is_stored, item.state, item.call = False, "missing", call
    return item


def lacks_results(record: Record) -> bool:
    """Returns whether a result is missing. Only the rule knows which calls need a result."""
    return any(finding["rule"] == "tool-result-missing" for finding in record["findings"])


def mark(items: Iterable[Item], findings: Iterable[FindingRecord]) -> None:
    """Attaches each finding to the item that it points at, or else to the items of its message."""
    by_path: dict[Path, Item] = {}
    by_message: dict[Path, list[Item]] = {}
    for item in items:
        by_path[item.path] = item
        by_message.setdefault(item.path[:2], []).append(item)
    for finding in findings:
        path = path_of(finding)
        if container := next((by_path[p] for p in _prefixes(path) if p in by_path), None):
            container.findings.append(finding)
            continue
        for item in by_message.get(path[:2], ()):
            if item.is_in_blamed_message(path):
                item.message_findings.append(finding)


def _prefixes(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(len(path), 0, -1))
