"""The latest lists of tools, parsed. An agent resends its own byte for byte, and it can be long."""

import re
import secrets
from typing import NamedTuple

import orjson

from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.wire.body import json_or_none

MOST_TOOLSETS = 16
# Parsed, they take about five times this much.
MOST_BYTES = 8 << 20

_START = re.compile(rb'"tools"\s*:\s*(?=\[)')
# Stands in for the list while the rest is parsed. No client can send it.
_MARK = secrets.token_hex(16)


class Toolset(NamedTuple):
    text: bytes
    tools: Json


class Toolsets:
    def __init__(self) -> None:
        self._newest_first: list[Toolset] = []

    def parse(self, data: bytes) -> tuple[Json, int]:
        """What a whole parse gives, and the length of the tools that other requests may share."""
        if (start := _START.search(data)) and (found := self._at(data, start.end())):
            before, after = data[: start.end()], data[start.end() + len(found.text) :]
            body = as_object(json_or_none(b'%b"%b"%b' % (before, _MARK.encode(), after)))
            # Or that key was one of a nested object.
            if body.get("tools") == _MARK:
                self._keep(found)
                return body | {"tools": found.tools}, len(found.text)
        return json_or_none(data), 0

    def _at(self, data: bytes, start: int) -> Toolset | None:
        for known in self._newest_first:
            if data.startswith(known.text, start):
                return known
        try:
            orjson.loads(memoryview(data)[start:])
        except orjson.JSONDecodeError as error:
            # It complains of what follows the list, and so tells where that ends.
            text = error.doc[: error.pos].encode().rstrip()
            if data.startswith(text, start) and isinstance(tools := json_or_none(text), list):
                return Toolset(text, tools)
        return None

    def _keep(self, newest: Toolset) -> None:
        kept = [newest, *(known for known in self._newest_first if known is not newest)]
        while len(kept) > MOST_TOOLSETS or sum(len(known.text) for known in kept) > MOST_BYTES:
            kept.pop()
        self._newest_first = kept
