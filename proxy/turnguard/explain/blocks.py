"""Says in one line what a block is."""

import orjson

from turnguard_rules.message import Block
from turnguard_rules.shape import Json, as_object, as_text

PREVIEW_CHARACTERS = 400


def pretty(value: Json) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def preview(value: Json) -> str:
    """The start of a redacted value, on one line."""
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    cut = "…" if len(text) > PREVIEW_CHARACTERS else ""
    return " ".join(text[:PREVIEW_CHARACTERS].split()) + cut


def heading(block: Block) -> str:
    """What tells the block from others of its type."""
    marks = [block.name, block.id]
    if block.from_code:
        marks.append(f"from code {as_text(block.caller.get('tool_id'))}")
    if block.data.get("is_error") is True:
        marks.append("is_error")
    if block.is_running:
        marks.append("running")
    return preview(" ".join(filter(None, marks)))


def gist(block: Block) -> str:
    if block.type in ("text", "thinking"):
        return f'"{preview(block.text)}"'
    if block.is_call:
        return preview(block.data.get("input"))
    if "content" in block.data:
        texts = [as_text(item.get("text")) for item in block.inner]
        return preview(" ".join(texts) if texts and all(texts) else block.data["content"])
    source = as_object(block.data.get("source"))
    return preview(as_text(source.get("media_type") or source.get("url") or source.get("file_id")))
