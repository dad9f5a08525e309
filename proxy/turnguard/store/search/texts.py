"""The texts in a piece that a search looks through. Like `words`, this is part of the format."""

import orjson

from turnguard.base.errors import UserError
from turnguard.store.packing import unpack
from turnguard_rules.model.shape import Json, as_list, as_object
from turnguard_rules.wire.integers import loads_exactly

_NOT_SAID = frozenset(
    {"type", "role", "usage", "stop_reason", "caller", "cache_control", "media_type"}
    | {"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"}
)


def texts_of(packed: bytes) -> list[str]:
    """Empty for a piece that is damaged."""
    try:
        value = loads_exactly(unpack(packed))
    except (ValueError, UserError):
        return []
    fields, texts = as_object(value), list[str]()
    if fields.keys() == {"tools"}:
        tools = map(as_object, as_list(fields["tools"]))
        return [" ".join([str(tool["name"]) for tool in tools if "name" in tool])]
    _collect(value, texts, verbatim=not ("content" in fields or "system" in fields))
    return texts


def _collect(value: Json, texts: list[str], verbatim: bool = False) -> None:
    """`verbatim` is for JSON that is not in the API's shapes, where keys say something too."""
    if isinstance(value, str):
        texts.append(value)
    elif isinstance(value, list):
        for item in value:
            _collect(item, texts, verbatim)
    elif not isinstance(value, dict):
        if verbatim and value is not None:
            texts.append(orjson.dumps(value).decode())
    elif verbatim:
        _collect([*map(list, value.items())], texts, verbatim)
    elif value.get("type") != "redacted_thinking":
        for key, item in value.items():
            if key not in _NOT_SAID:
                _collect(item, texts, verbatim=key == "input")
