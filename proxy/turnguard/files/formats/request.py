"""Reads a request body or a list of messages, as a program would dump it."""

from turnguard.files.documents import Position
from turnguard.files.recorded import InDocument, RecordedRequest
from turnguard.files.rejection_notes import RejectionNote
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, as_object

_REFUSED = "invalid_request_error"
# Messages without any of these fields are a saved chat, whose tools are unknown.
_REQUEST_FIELDS = frozenset({"model", "max_tokens", "tools", "container", "thread"})


def read(value: Json, position: Position, where: Path) -> RecordedRequest | None:
    if isinstance(value, list) and any("role" in as_object(item) for item in value):
        source = InDocument(position, where, within=("messages",))
        return RecordedRequest(source, {"messages": value}, messages_only=True)
    fields = as_object(value)
    if isinstance(fields.get("messages"), list):
        is_chat = _REQUEST_FIELDS.isdisjoint(fields)
        return RecordedRequest(InDocument(position, where), fields, messages_only=is_chat)
    if "messages" in as_object(fields.get("request")):
        source = InDocument(position, (*where, "request"))
        response = fields.get("response")
        # Such a log keeps no status.
        was_refused = as_object(as_object(response).get("error")).get("type") == _REFUSED
        status = 400 if was_refused else None
        note = RejectionNote.of(fields, position, where)
        return RecordedRequest(
            source, fields["request"], status=status, response=response, note=note
        )
    return None
