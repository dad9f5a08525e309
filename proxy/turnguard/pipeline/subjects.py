"""Names what a finding is about, in words that are the same in every conversation."""

from turnguard.pipeline.exchange import Exchange
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path, field_at, value_at
from turnguard_rules.model.shape import as_object, as_text, shown


def subject_at(exchange: Exchange, path: Path, call_id: str = "") -> str:
    """The name of the tool concerned, or else the path without its indexes."""
    return shown(_tool_at(exchange, path, call_id) or field_at(path))


def _tool_at(exchange: Exchange, path: Path, call_id: str) -> str:
    if exchange.checked is None:
        return ""
    request = exchange.checked.conversation
    match path:
        case ("tools", int(), *_):
            return as_text(as_object(request.messages.value_at(path[:2])).get("name"))
        case ("response", "content", int(), *_):
            block = Block.read(path, value_at(exchange.response.body, path[1:3]))
        case _:
            block = Block.read(path, request.messages.value_at(path[:4]))
    if block.is_call:
        return block.name
    id = block.id or call_id
    call = id and (request.client_call(id) or request.server_call(id))
    return call.name if call else ""
