"""Reads the Vercel AI SDK's `APICallError` as JSON, which opencode logs too."""

from turnguard.files.documents import Position
from turnguard.files.errors import Unchecked
from turnguard.files.recorded import InDocument, RecordedRequest
from turnguard.files.rejection_notes import RejectionNote
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, as_object, as_text
from turnguard_rules.wire.endpoints import match, other_api


def read(value: Json, position: Position, where: Path) -> RecordedRequest | Unchecked | None:
    error = as_object(value)
    if "requestBodyValues" not in error:
        return None
    url, status = as_text(error.get("url")), error.get("statusCode")
    route = match("POST", url)
    if route is None and (api := other_api("POST", url)):
        return Unchecked(api)
    return RecordedRequest(
        InDocument(position, (*where, "requestBodyValues")),
        as_object(error["requestBodyValues"]) or None,
        route=route,
        status=status if isinstance(status, int) else None,
        response=error.get("responseBody") or error.get("data") or error.get("message"),
        note=RejectionNote.of(error, position, where),
    )
