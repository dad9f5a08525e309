"""Masks secrets in a request on its way to the API, and changes nothing else in it."""

import json
from collections.abc import Iterator, Sequence

from turnguard.redaction.known import MAX_VALUES, KnownSecrets
from turnguard.redaction.masker import Masker
from turnguard.redaction.records import masked
from turnguard.redaction.walk import Hit, search, secrets_in
from turnguard_rules.model.edit import Replace
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.wire.json_edit import edit_text

# The API matches these against other parts of the request, or against its own records.
_REFERENCES = frozenset(
    {"type", "role", "id", "tool_use_id", "tool_name", "toolset_name", "file_id", "media_type"}
    | {"encrypted_content", "encrypted_index", "encrypted_stdout"}
)
_KEPT_BLOCKS = ("image", "tool_addition", "tool_removal", "tool_reference", "container_upload")
_MEDIA_SOURCES = ("base64", "url", "file")
# A name and its value are members of a small object. The limit keeps large objects linear.
_MAX_NEIGHBOURS = 16


def rewrite(masker: Masker, body: bytes) -> bytes | None:
    request, shadowed = _parse(body)
    if any(_secret_hits(masker, value) for value in shadowed):
        raise ValueError("an object repeats a key, and one of its values is a secret")
    requests: dict[Path, Object] = {(): request}
    for index, item in enumerate(as_list(request.get("requests"))):
        requests["requests", index, "params"] = as_object(as_object(item).get("params"))
    edits = [edit for root, each in requests.items() for edit in _edits(masker, root, each)]
    return edit_text(body, edits) if edits else None


def hides_secret(masker: Masker, body: bytes) -> bool:
    return any(_secret_hits(masker, value) for value in _parse(body)[1])


def _parse(body: bytes) -> tuple[Object, list[Object]]:
    """Returns the request, and each member that a repeated key overwrote, with its siblings."""
    shadowed: list[Object] = []

    def read_object(pairs: list[tuple[str, Json]]) -> Object:
        members = dict(pairs)
        if len(members) != len(pairs):
            neighbours = pairs if len(pairs) <= _MAX_NEIGHBOURS else ()
            near = {key: item for key, item in neighbours if isinstance(item, str)}
            shadowed.extend({**near, key: item} for key, item in pairs if members[key] is not item)
        return members

    try:
        request = json.loads(body.decode(), object_pairs_hook=read_object)
    except RecursionError:
        raise ValueError("the body is nested too deeply") from None
    if not isinstance(request, dict):
        raise ValueError("the body is not a JSON object")
    return request, shadowed


def _edits(masker: Masker, root: Path, request: Object) -> Iterator[Replace]:
    """Masks each value from its first occurrence on, so later turns change no earlier bytes."""
    parts = list(_client_parts(request))
    found = [_secret_hits(masker, part) for _, part in parts]
    secrets: dict[bytes, None] = {}
    known_limits = []
    for hits in found:
        secrets |= dict.fromkeys(secrets_in(masker, hits))
        known_limits.append(len(secrets))
    known = KnownSecrets(list(secrets)[:MAX_VALUES])
    for (path, part), hits, known_limit in zip(parts, found, known_limits, strict=True):
        part_masker = masker._replace(known=known, known_limit=known_limit)
        hits = _secret_hits(part_masker, part) if known_limit else hits
        if editable := [hit for hit in hits if _is_editable(part, hit)]:
            after = masked(part_masker, part, editable, keep_media=True)
            yield from _differences((*root, *path), part, after)


def _client_parts(request: Object) -> Iterator[tuple[Path, Json]]:
    # Malformed parts are masked too: the API may refuse them, but only after seeing them.
    yield ("system",), request.get("system")
    messages = request.get("messages")
    if not isinstance(messages, list):
        yield ("messages",), messages
    for index, message in enumerate(as_list(messages)):
        if as_object(message).get("role") != "assistant":
            yield ("messages", index), message


def _secret_hits(masker: Masker, value: Json) -> Sequence[Hit]:
    return [hit for hit in search(masker, value) if hit.holds_secret]


def _is_editable(node: Json, hit: Hit) -> bool:
    for step in hit.path:
        if isinstance(node, dict) and "type" in node:
            is_source = step == "source" and as_object(node[step]).get("type") in _MEDIA_SOURCES
            if is_source or step in _REFERENCES or node["type"] in _KEPT_BLOCKS:
                return False
        node = node[step]
    return True


def _differences(path: Path, before: Json, after: Json) -> Iterator[Replace]:
    pending = [(path, before, after)]
    while pending:
        path, before, after = pending.pop()
        if before is after:
            continue
        if isinstance(before, list):
            pending += (((*path, i), item, after[i]) for i, item in enumerate(before))
        elif isinstance(before, dict) and before.keys() == after.keys():
            pending += (((*path, key), item, after[key]) for key, item in before.items())
        else:
            yield Replace(path, after)
