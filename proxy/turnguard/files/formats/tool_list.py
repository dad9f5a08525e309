"""Reads a list of tools, in the API's format or as an MCP server's `tools/list` result."""

from dataclasses import dataclass

from turnguard.files.documents import Position
from turnguard.files.recorded import InDocument, RecordedRequest
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, as_list, as_object

# Maps each Messages API field to the MCP field that clients fill it from.
_FIELDS = {"name": "name", "description": "description", "input_schema": "inputSchema"}


@dataclass(frozen=True, slots=True)
class _ToolList(InDocument):
    def as_written(self, path: Path) -> Path:
        return (*path[:2], *(_FIELDS.get(str(step), step) for step in path[2:3]), *path[3:])


def read(value: Json, position: Position, where: Path) -> RecordedRequest | None:
    is_bare = isinstance(value, list)
    tools = [
        as_object(tool) for tool in as_list(value if is_bare else as_object(value).get("tools"))
    ]
    within = ("tools",) if is_bare else ()
    if any("input_schema" in tool for tool in tools) and "messages" not in as_object(value):
        return RecordedRequest(
            InDocument(position, where, within), {"tools": tools}, kind="tool list"
        )
    is_answer = where[-1:] == ("result",) and any("name" in tool for tool in tools)
    if not is_answer and not any("inputSchema" in tool for tool in tools):
        return None
    sent = [{ours: t[theirs] for ours, theirs in _FIELDS.items() if theirs in t} for t in tools]
    return RecordedRequest(_ToolList(position, where, within), {"tools": sent}, kind="tool list")
