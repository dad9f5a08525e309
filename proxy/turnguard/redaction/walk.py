"""Walks decoded JSON to find its secrets. Masking, findings and rewriting all start here."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from turnguard.redaction.arrays import secret_items
from turnguard.redaction.detect.detector import Span, lazy_pattern
from turnguard.redaction.detect.names import NAMED_SECRET, Sensitivity
from turnguard.redaction.detect.scanner import MASK, MEDIA, RANDOM, SHORT
from turnguard.redaction.detect.values import (
    EXAMINED_BYTES,
    is_certain,
    is_secret,
    is_secret_field,
    looks_random,
)
from turnguard.redaction.masker import Masker, encode
from turnguard.redaction.places import SENSITIVITIES, Place, name_of, place_of
from turnguard_rules.model.paths import Path
from turnguard_rules.wire.integers import LongInteger, rounded

# A path as a linked list of parents, so that a step costs the same at any depth.
_LinkedPath = tuple["_LinkedPath", str | int] | None

_SCHEME = lazy_pattern(rb"\s*(?:(?i:bearer|basic|token) +)?")
_ANY_SCHEME = lazy_pattern(rb"\s*[A-Za-z][\w-]{1,20} +(?=([\w.~+/:-]{16,}+=*+)\s*+$)")
_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


class Hit(NamedTuple):
    """A string, a number or a key that holds secrets or media."""

    path: Path
    data: bytes
    spans: Sequence[Span]
    name: str = ""
    """The field or flag that identified the secret, if any."""
    is_key: bool = False
    is_id: bool = False

    @property
    def holds_secret(self) -> bool:
        return any(span.kind != MEDIA for span in self.spans)


def to_json(value: object) -> bytes | None:
    try:
        return orjson.dumps(value, option=_ONLY_JSON)
    except orjson.JSONEncodeError:
        return None


def search(masker: Masker, value: object, json: bytes | None = None) -> Sequence[Hit]:
    """Returns the hits in a value. One pass over its JSON rules most values out unwalked."""
    json = json or to_json(value)
    if json is None or masker.may_find_literal_in(json):
        return list(_walk(masker, value, ()))
    if masker.scanner.may_find_in(json):
        return list(_walk(masker.plain(), value, masker.scanner.clean))
    return ()


def _walk(masker: Masker, root: object, clean: Container[str]) -> Iterator[Hit]:
    """Yields the hits in document order."""
    # No recursion and no depth limit: what is too deep to store would still reach the API.
    pending: list[tuple[Any, Place, _LinkedPath, Any]] = [(root, Place.TOP, None, None)]
    while pending:
        value, place, link, parent = pending.pop()
        if isinstance(value, dict):
            for key in value:
                if key not in clean and (spans := masker.spans(str(key))):
                    yield Hit(_path((link, key)), encode(str(key)), spans, is_key=True)
            pending += [
                (item, place_of(key, value, place), (link, key), value)
                for key, item in reversed(value.items())
            ]
        elif isinstance(value, (list, tuple)):
            named = _secret_items(masker, value)
            for index, spans in named.items():
                yield Hit(_path((link, index)), encode(value[index]), spans, value[index - 1])
            pending += [
                (value[index], place, (link, index), parent)
                for index in reversed(range(len(value)))
                if index not in named
            ]
        elif place in SENSITIVITIES and (
            spans := _field_secret(masker, value, place, link, parent)
        ):
            yield Hit(_path(link), encode(str(value)), spans, _name(link, parent))
        elif place is Place.ID:
            if isinstance(value, str) and (spans := masker.for_ids().spans(value)):
                yield Hit(_path(link), encode(value), spans, is_id=True)
        elif isinstance(value, str) and (spans := _spans(masker, value, place, clean)):
            yield Hit(_path(link), encode(value), spans)


def secrets_in(masker: Masker, hits: Iterable[Hit]) -> Iterator[bytes]:
    """Yields the secrets in `hits` that could not be recognised again without their context."""
    found = (
        hit.data[a:b] for hit in hits for a, b, kind in hit.spans if kind not in (MEDIA, RANDOM)
    )
    return filter(masker.needs_remembering, dict.fromkeys(found))


def _spans(masker: Masker, text: str, place: Place, clean: Container[str]) -> Sequence[Span]:
    if place is Place.OPAQUE and not masker.literals_in(encode(text)):
        return ()
    if place is Place.MEDIA or place is Place.LOOSE_MEDIA:
        # A tool's input may call anything base64, and its secrets are still to be reported.
        inside = masker.for_ids().spans(text) if place is Place.LOOSE_MEDIA else ()
        return [Span(0, len(encode(text)), inside[0].kind if inside else MEDIA)] if text else ()
    return () if len(text) < SHORT and text in clean else masker.spans(text)


def _secret_items(masker: Masker, items: Sequence[object]) -> Mapping[int, Sequence[Span]]:
    # Most lists hold messages or blocks, not command arguments.
    if len(items) < 2 or not isinstance(items[0], str):
        return {}
    words = [encode(item) if isinstance(item, str) else b"" for item in items]
    return secret_items(words, masker.scanner)


def _field_secret(
    masker: Masker, value: object, place: Place, link: _LinkedPath, parent: Any
) -> Sequence[Span]:
    """Returns the span to mask in a secret-named field: all but a scheme and outer whitespace."""
    is_weak = place is Place.WEAK_NAME
    value = rounded(value) if isinstance(value, LongInteger) else value
    # A small number is a count or a switch.
    is_pin = isinstance(value, (int, float)) and not is_weak and 100 <= abs(value) < math.inf
    if not (is_pin or isinstance(value, str)):
        return ()
    data = encode(str(value))
    scheme = _ANY_SCHEME.match(data) if is_weak else None
    if not (scheme and looks_random(scheme[1][:EXAMINED_BYTES])):
        scheme = _SCHEME.match(data)
    start = scheme.end() if scheme else 0
    secret = data[start:].rstrip()
    if not secret or MASK.fullmatch(secret):
        return ()
    is_masked = place is Place.API_TOKEN or (
        is_secret_field(secret, SENSITIVITIES[place]) and not masker.scanner.allows(secret)
    )
    if is_masked and masker.scanner.certain_only and place is not Place.API_TOKEN:
        is_masked = _is_certain(secret, place, _name(link, parent))
    return [Span(start, start + len(secret), NAMED_SECRET)] if is_masked else ()


def _is_certain(secret: bytes, place: Place, name: str) -> bool:
    # A place may be strong because of a sibling or a parent, so the field's own name is not used.
    named = SENSITIVITIES[place]
    return is_secret(secret, named) and is_certain(
        "secret" if named is Sensitivity.STRONG else name, secret
    )


def _name(link: _LinkedPath, parent: Any) -> str:
    while link and not isinstance(link[1], str):
        link = link[0]
    return name_of(str(link[1]) if link else "", parent)


def _path(link: _LinkedPath) -> Path:
    steps = []
    while link:
        link, step = link
        steps.append(step)
    return tuple(reversed(steps))
