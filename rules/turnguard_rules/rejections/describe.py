"""Describes the value at a path in the request, in the user's terms.

A description gives names, sizes and settings, and never message content.
"""

import re

from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.media import Media
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path, dotted, value_at
from turnguard_rules.model.shape import Json, Object, as_object, as_text, shown
from turnguard_rules.model.vocabulary import MEDIA
from turnguard_rules.rejections.request import RejectedRequest

MAX_PARTS = 3

# Only these fields' strings are quoted. Any other string could be content or a secret.
_SETTINGS = frozenset(
    {"type", "role", "model", "media_type", "ttl", "effort", "name", "tool_name", "format"}
    | {"service_tier", "speed", "inference_geo", "anthropic_version", "tool_choice", "id"}
)
_MCP_NAME = re.compile(r"mcp__(.+?)__.+")
_URL = re.compile(r"(?:https?://)(?:[^/]*@)?([^?#]*)")
_SHAPES = {dict: "an object", list: "a list", str: "a string", type(None): "null"}


def describe(path: Path, sent: RejectedRequest) -> str:
    """Returns a noun phrase, such as: `index` (1) of the call to search (toolu_01)."""
    start, holder = _container(path, sent)
    field = path[len(start) :]
    if not field:
        return holder or "the request"
    name = f"`{shown(dotted(field))}`{_value(path, sent)}"
    return f"{name} of {holder}" if holder else name


def describe_tool_or_file(path: Path, sent: RejectedRequest) -> str:
    """Describes the tool, image or document that contains `path`, or returns an empty string."""
    start, holder = _container(path, sent)
    block = sent.blocks.get(start)
    is_file = block is not None and block.type in MEDIA
    return holder if is_file or (start[:1] == ("tools",) and start[1:]) else ""


def largest_parts(places: list[Path], sent: RejectedRequest) -> str:
    parts = [
        f"{describe(place, sent)}, {_formatted_size(value_at(sent.body, place))} at {dotted(place)}"
        for place in places[:MAX_PARTS]
    ]
    return (
        f"Of its {_formatted_size(sent.body)}, the largest parts are {'; '.join(parts)}."
        if parts
        else ""
    )


def size_of(value: Json) -> int:
    return len(canonical_json(value) or b"")


def _formatted_size(value: Json) -> str:
    return _in_units(size_of(value))


def _in_units(size: int) -> str:
    if size < 1000:
        return f"{size} bytes"
    return f"{size / 1e3:.0f} KB" if size < 1e6 else f"{size / 1e6:.1f} MB"


def _container(path: Path, sent: RejectedRequest) -> tuple[Path, str]:
    """Returns the path and description of the innermost block, message or tool around `path`."""
    for length in range(len(path), 0, -1):
        if block := sent.blocks.get(path[:length]):
            return block.path, _block(block, sent)
    match path:
        case ("messages", int(index), *_) if index < len(sent.messages):
            return path[:2], _message(index, sent)
        case ("tools", int(index), *_) if index < len(sent.tools):
            return path[:2], _tool(sent.tools[index])
        case ("tools",) if sent.tools:
            count = len(sent.tools)
            return path, f"the list of {count} tools" if count > 1 else "the tool list"
    return (), ""


def _value(path: Path, sent: RejectedRequest) -> str:
    value, holder = value_at(sent.body, path), value_at(sent.body, path[:-1])
    if isinstance(holder, dict) and path[-1] not in holder:
        return ""
    if "input" in path and "messages" in path and path[-1] != "input":
        return ""  # A call's arguments are content, whatever their names.
    if isinstance(value, int | float):
        return f" ({value})".lower()
    if isinstance(value, str) and (path[-1] in _SETTINGS or not value):
        return f' ("{shown(value)}")' if value else " (empty)"
    if kind := as_text(as_object(value).get("type")):
        return f' (an object of type "{shown(kind)}")' if "schema" not in dotted(path) else ""
    return f" ({_SHAPES.get(type(value), 'no JSON value')})"


def _message(index: int, sent: RejectedRequest) -> str:
    role = shown(as_text(sent.messages[index].get("role")) or "roleless")
    place = "opening " if index == 0 else "final " if index == len(sent.messages) - 1 else ""
    return f"the {place}{role} message"


def _tool(tool: Object) -> str:
    name = as_text(tool.get("name")) or as_text(as_object(tool.get("function")).get("name"))
    named = _MCP_NAME.fullmatch(name)
    server = named[1] if named else as_text(tool.get("mcp_server_name"))
    label = name or as_text(tool.get("type"))
    origin = f" from the MCP server {shown(server)}" if server else ""
    return f"the tool {shown(label)}{origin}" if label else "a tool with no name"


def _block(block: Block, sent: RejectedRequest) -> str:
    if block.is_call:
        return f"the call to {block.label}"
    if block.is_result:
        call = sent.calls.get(block.id)
        return f"the result of {call.label}" if call else f"the result for {shown(block.id)}"
    what = _media(block) if block.type in MEDIA else f"{shown(block.type or 'untyped')} block"
    if outer := sent.blocks.get(block.path[:-2]):
        return f"the {what} in {_block(outer, sent)}"
    if block.path[0] == "system":
        return f"the {what} in the system prompt"
    role = as_text(value_at(sent.body, (*block.path[:2], "role")))
    return f"the {shown(role)}'s {what}" if role else f"the {what}"


def _media(block: Block) -> str:
    source, title = as_object(block.data.get("source")), as_text(block.data.get("title"))
    what = f'{block.type} "{shown(title)}"' if title else block.type
    if url := _URL.match(as_text(source.get("url"))):
        # A query or a user name can be a credential.
        return f"{what} at {shown(url[1])}"
    if file := as_text(source.get("file_id")):
        return f"{what} {shown(file)}"
    media = Media(block.path, block.data)
    if not media.is_inline:
        return what
    form = media.actual or "no known format"
    if media.declared and media.declared != media.actual:
        form += f", sent as {shown(media.declared)}"
    pixels = " by ".join(map(str, media.dimensions)) + " pixels, " if media.dimensions else ""
    return f"{what} ({form}, {pixels}{_in_units(media.size)})"
