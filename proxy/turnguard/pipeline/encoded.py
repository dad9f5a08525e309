"""A request that travels as base64 inside another, as in Bedrock's count-tokens.

Each function raises ValueError if it cannot do its work, so that the caller can fail closed.
"""

import json
from base64 import b64decode, b64encode

from turnguard.pipeline.exchange import Exchange
from turnguard_rules import Finding
from turnguard_rules.checker import UNREAD, Checker
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.model.edit import Replace
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object
from turnguard_rules.wire.body import Unreadable, parse_body
from turnguard_rules.wire.json_edit import edit_text


def decoded_request(outer: bytes, path: Path) -> bytes:
    encoded = value_at(json.loads(outer, object_pairs_hook=_without_repeated_keys), path)
    if not isinstance(encoded, str):
        raise ValueError("the encoded request is missing")
    return b64decode("".join(encoded.split()), validate=True)


def with_request(outer: bytes, path: Path, request: bytes) -> bytes:
    return edit_text(outer, [Replace(path, b64encode(request).decode())])


def secrets_in_decoded(exchange: Exchange, request: bytes) -> list[Finding]:
    if isinstance(body := parse_body(request), Unreadable):
        raise ValueError(body.reason)
    checker = Checker(exchange.policy, exchange.checker.digest, [secret_in_request])
    checked = checker.check(exchange.request._replace(body=body), UNREAD)
    if checked.faults:
        raise ValueError("the search for secrets failed")
    return list(checked.findings)


def _without_repeated_keys(pairs: list[tuple[str, Json]]) -> Object:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key could hide a second request")
    return members
