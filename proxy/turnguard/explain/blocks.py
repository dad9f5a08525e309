"""Describes a content block for a reader, in one line or in full."""

import re
from collections.abc import Callable

from turnguard.base.words import counted
from turnguard.explain.values import preview, readable
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text

# Enough to tell two encrypted values apart by eye.
ENCRYPTED_PREFIX = 24
CITED_CHARACTERS = 120

# Redaction stores this note in place of base64 data.
_MEDIA_NOTE = re.compile(r"\[media:(\d+) bytes:\w+]")
_IN_THE_HEADING = frozenset({"type", "tool_use_id", "is_error", "caller", "cache_control"})


def heading(block: Block) -> str:
    """Returns the name, id and flags that tell a block from others of its type."""
    marks = [block.name, block.id]
    if server := as_text(block.data.get("server_name")):
        marks.append(f"on {server}")
    if block.from_code:
        marks.append(f"from code {as_text(block.caller.get('tool_id'))}")
    if block.data.get("is_error") is True:
        marks.append("is_error")
    if block.is_call and isinstance(given := block.data.get("input"), str):
        marks.append("(its input is not a JSON object)" if given else "(it has no input)")
    if block.is_running:
        marks.append("running")
    return preview(" ".join(filter(None, marks)))


def one_line(block: Block) -> str:
    if block.type in ("text", "thinking") and isinstance(block.data.get(block.type), str):
        return f'"{preview(block.text)}"'
    return preview(block.data.get("input") if block.is_call else full_text(block.data))


def full_text(value: Json) -> str:
    """Returns a block's content as text, without the fields that its heading shows."""
    block = as_object(value)
    if not (kind := as_text(block.get("type"))):
        return readable(value)
    describe = next(
        (describe_type for pattern, describe_type in _KINDS if pattern.fullmatch(kind)), _other
    )
    return describe(block) or _other(block)


def abridged(value: Json) -> Json:
    """Returns a copy of the value with its encrypted fields truncated."""
    if isinstance(value, list):
        return [abridged(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _truncated(field) if _is_encrypted(value, name) else abridged(field)
        for name, field in value.items()
    }


def _is_encrypted(block: Object, name: str) -> bool:
    is_thinking = (block.get("type"), name) in _ENCRYPTED_THINKING
    return isinstance(block[name], str) and (is_thinking or name.startswith("encrypted_"))


def _truncated(text: str) -> str:
    is_long = len(text) > 2 * ENCRYPTED_PREFIX
    return f"{text[:ENCRYPTED_PREFIX]}… ({counted(len(text), 'character')})" if is_long else text


def _other(block: Object) -> str:
    """Describes a block of an unknown type or an unexpected shape."""
    rest = {k: v for k, v in abridged(block).items() if k not in _IN_THE_HEADING}
    return readable(rest) if rest else ""


def _text(block: Object) -> str:
    citations = map(as_object, as_list(block.get("citations")))
    return _lines(as_text(block.get("text")), *dict.fromkeys(map(_citation, citations)))


def _citation(citation: Object) -> str:
    source = _fields(citation, "title", "document_title", "url", "source")
    if not source and isinstance(index := citation.get("document_index"), int):
        source = f"document {index}"
    if page := citation.get("start_page_number"):
        source += f", page {readable(page)}"
    cited = preview(as_text(citation.get("cited_text")), CITED_CHARACTERS)
    return f"↳ cites {source}" + (f': "{cited}"' if cited else "")


def _thinking(block: Object) -> str:
    return as_text(block.get("thinking")) or _encrypted(block)


def _encrypted(block: Object) -> str:
    size = sum(len(block[name]) for name in block if _is_encrypted(block, name))
    return f"(encrypted, {counted(size, 'character')})" if size else ""


def _media(block: Object) -> str:
    source = as_object(block.get("source"))
    about, data = _fields(source, "media_type", "url", "file_id"), as_text(source.get("data"))
    if note := _MEDIA_NOTE.fullmatch(data):
        about, data = f"{about}, {counted(int(note[1]), 'byte')}", ""
    title = " · ".join(filter(None, [_fields(block, "title"), about]))
    return _lines(title, _fields(block, "context"), data, _content(source))


def _page(block: Object) -> str:
    return _lines(_fields(block, "title", "url", "source", "page_age"), _content(block))


def _output(block: Object) -> str:
    printed, errors = (as_text(block.get(name)).rstrip() for name in ("stdout", "stderr"))
    code = block.get("return_code")
    return _lines(
        printed or _encrypted(block),
        errors and f"stderr: {errors}",
        f"exit code {readable(code)}" if code or not printed else "",
        _content(block),
    )


def _content(block: Object, name: str = "content") -> str:
    content = block.get(name)
    parts = content if isinstance(content, list) else [] if content is None else [content]
    return _lines(*map(_part, parts))


def _part(value: Json) -> str:
    """Describes a nested block. It has no heading, so an unusual type is shown as a prefix."""
    kind = as_text(as_object(value).get("type"))
    is_plain = kind in ("", "text") or (kind.endswith("_result") and kind != "search_result")
    if kind == "web_search_result":
        return f"• {full_text(value)}"
    return full_text(value) if is_plain else f"[{kind}] {full_text(value)}"


def _fields(block: Object, *names: str) -> str:
    return " · ".join(filter(None, (as_text(block.get(name)) for name in names)))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


_ENCRYPTED_THINKING = (("thinking", "signature"), ("redacted_thinking", "data"))
_DESCRIPTIONS: dict[str, Callable[[Object], str]] = {
    "text|advisor_result": _text,
    "thinking": _thinking,
    ".*redacted_.*": _encrypted,
    "image|document": _media,
    ".*tool_use": lambda block: readable(block["input"]) if "input" in block else "",
    ".*tool_result|.*_view_result|compaction": _content,
    "search_result|web_search_result|web_fetch_result": _page,
    ".*code_execution_result": _output,
    ".*_error": lambda block: _fields(block, "error_code", "error_message"),
    "container_upload|.*_output": lambda block: _fields(block, "file_id"),
    "tool_reference": lambda block: _fields(block, "tool_name", "name"),
    "tool_search_tool_search_result": lambda block: _content(block, "tool_references"),
}
_KINDS = [(re.compile(types), describe_type) for types, describe_type in _DESCRIPTIONS.items()]
