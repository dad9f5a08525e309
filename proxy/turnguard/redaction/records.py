"""Makes the redacted copy of a JSON value for a record, and lists the secrets in a value."""

from collections.abc import Iterable, Iterator
from typing import Any, NewType

import orjson

from turnguard.redaction.detect.names import name_before
from turnguard.redaction.detect.scanner import MEDIA
from turnguard.redaction.masker import Masker, encodable
from turnguard.redaction.walk import Hit, search, to_json
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.integers import LongInteger

# This is plain JSON at run time. The type lets mypy check that it came from `Redactor.json`.
Redacted = NewType("Redacted", object)

_ORJSON_DEPTH = 254
# A record wraps the body in several levels of its own.
MAX_DEPTH = 128
TOO_DEEP = f"[cut:deeper than {MAX_DEPTH} levels]"

# For up to this many values, counting brackets is quicker than the padding below.
_FEW = 4

_ORJSON_INTEGERS = range(-(2**63), 2**64)
_CONTAINERS = (dict, list, tuple)


def redacted(masker: Masker, value: Json) -> Json:
    """Returns a redacted copy, or the value itself if nothing needs to change."""
    data = to_json(value)
    if data is None or (_may_be_too_deep(data) and _to_json_if_shallow([value]) is None):
        value = _storable(value, 0)
        data = to_json(value)
    hits = search(masker, value, data)
    return masked(masker, value, hits, keep_media=False) if hits else value


def storable_json(value: Json) -> bytes:
    """Returns the value as JSON, cut at MAX_DEPTH levels. It is not redacted."""
    listed = _to_json_if_shallow([value])
    return listed[1:-1] if listed else orjson.dumps(_storable(value, 0))


def masked(masker: Masker, value: Json, hits: Iterable[Hit], keep_media: bool) -> Json:
    """Masks the hits, copying only the containers above them, since parsed JSON is shared."""
    top = [value]
    copies: set[int] = set()
    keys: dict[int, tuple[dict[str, Json], dict[str | int, str]]] = {}
    for hit in hits:
        *steps, last = (0, *hit.path)
        node: Any = top
        for step in steps:
            if id(child := node[step]) not in copies:
                node[step] = dict(child) if isinstance(child, dict) else list(child)
                copies.add(id(node[step]))
            node = node[step]
        shown = (masker.for_ids() if hit.is_id else masker).rewritten(
            hit.data, hit.spans, keep_media
        )
        if hit.is_key:
            keys.setdefault(id(node), (node, {}))[1][last] = shown
        else:
            node[last] = shown
    # Keys are renamed last, since the hits' paths use the old keys.
    for node, renamed in keys.values():
        members = {renamed.get(key, key): item for key, item in node.items()}
        node.clear()
        node.update(members)
    return top[0]


def _may_be_too_deep(json: bytes) -> bool:
    return json.count(b"[") + json.count(b"{") > MAX_DEPTH


def _to_json_if_shallow(values: list[Json]) -> bytes | None:
    """Returns the values as JSON, or None if they nest deeper than MAX_DEPTH.

    They are padded up to orjson's own depth limit, which is far quicker than a walk.
    """
    if len(values) <= _FEW and (data := to_json(values)) and not _may_be_too_deep(data):
        return data
    padding, padded = _ORJSON_DEPTH - MAX_DEPTH - 1, values
    for _ in range(padding):
        padded = [padded]
    data = to_json(padded)
    return data and data[padding:-padding]


def _storable(value: object, depth: int) -> Json:
    if isinstance(value, _CONTAINERS) and depth >= MAX_DEPTH:
        return TOO_DEEP
    if isinstance(value, dict):
        return {encodable(str(key)): _storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_storable(item, depth + 1) for item in value]
    is_kept = isinstance(value, float | LongInteger) or (
        isinstance(value, int) and value in _ORJSON_INTEGERS
    )
    return value if value is None or is_kept else encodable(str(value))


def find(masker: Masker, value: object) -> Iterator[tuple[Path, str]]:
    for hit in search(masker, value):
        path = tuple(masker.text(step) if isinstance(step, str) else step for step in hit.path)
        # Search for the name only after the previous secret, which could be mistaken for a name.
        since = 0
        for start, end, found_as in hit.spans:
            if found_as != MEDIA:
                kind = masker.scanner.shape(hit.data[start:end]) or found_as
                name = name_before(hit.data, since, start, hit.name)
                yield path, f"{kind} in {masker.text(name)}" if name else kind
            since = end
