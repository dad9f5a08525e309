"""Makes the copy of a JSON value that a record may keep, and says what was found in it."""

from collections.abc import Iterable, Iterator
from typing import Any, NewType

import orjson

from turnguard.redaction.detect.names import name_before
from turnguard.redaction.detect.scanner import MEDIA
from turnguard.redaction.masker import Masker, encodable
from turnguard.redaction.walk import Hit, search, written
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.integers import LongInteger

# Plain JSON at run time. To mypy, nothing but `Redactor.json` makes one.
Redacted = NewType("Redacted", object)

_ORJSON_DEPTH = 254
# A record wraps the body in several levels of its own.
MAX_DEPTH = 128
TOO_DEEP = f"[cut:deeper than {MAX_DEPTH} levels]"

# So few values seldom hold as many brackets, and counting those is quicker than padding.
_FEW = 4

_ORJSON_INTEGERS = range(-(2**63), 2**64)
_CONTAINERS = (dict, list, tuple)


def redacted(masker: Masker, value: Json) -> Json:
    """The value itself, if it can be kept as it is."""
    data = written(value)
    if data is None or (_may_be_too_deep(data) and _written_if_shallow([value]) is None):
        value = _storable(value, 0)
        data = written(value)
    hits = search(masker, value, data)
    return masked(masker, value, hits, keep_media=False) if hits else value


def storable_json(value: Json) -> bytes:
    """The value as JSON, cut at MAX_DEPTH levels. It is not redacted."""
    listed = _written_if_shallow([value])
    return listed[1:-1] if listed else orjson.dumps(_storable(value, 0))


def masked(masker: Masker, value: Json, hits: Iterable[Hit], keep_media: bool) -> Json:
    """Copies only what leads to a hit: parsed JSON is shared."""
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
    # Last, as the paths lead through the old keys.
    for node, renamed in keys.values():
        members = {renamed.get(key, key): item for key, item in node.items()}
        node.clear()
        node.update(members)
    return top[0]


def _may_be_too_deep(json: bytes) -> bool:
    return json.count(b"[") + json.count(b"{") > MAX_DEPTH


def _written_if_shallow(values: list[Json]) -> bytes | None:
    """Padded to the depth at which orjson gives up, which is far quicker than a walk."""
    if len(values) <= _FEW and (data := written(values)) and not _may_be_too_deep(data):
        return data
    padding, padded = _ORJSON_DEPTH - MAX_DEPTH - 1, values
    for _ in range(padding):
        padded = [padded]
    data = written(padded)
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
        # A name is sought only since the secret before, which could pass for one.
        since = 0
        for start, end, found_as in hit.spans:
            if found_as != MEDIA:
                kind = masker.scanner.shape(hit.data[start:end]) or found_as
                name = name_before(hit.data, since, start, hit.name)
                yield path, f"{kind} in {masker.text(name)}" if name else kind
            since = end
