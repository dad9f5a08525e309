"""Parses a long request in runs of messages, so that a run which was sent before is not parsed.

Where a message starts is only guessed. A run counts once it parses as a list by itself, which
proves that it ends where it began: directly in `messages`. So the result is what a whole parse
gives, however the history was edited.
"""

import re
import secrets
from collections.abc import Generator, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from turnguard.server.toolsets import Toolsets
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.wire.body import json_or_none

# An edit costs a parse of this much, and other streams wait for no more.
RUN_BYTES = 128 << 10
# Clients move their cache markers among the last few messages, so those are parsed again.
MESSAGES_PARSED_AGAIN = 6
# How many runs on from an edit the history is sought again.
RUNS_SOUGHT = 3

_LIST_START = re.compile(rb'"messages"\s*:\s*\[')
_ROLE = rb'"role"\s*:\s*"(?:user|assistant|system)"'
# A message's role is its first key or its last. Either way, a message starts at the group.
_START = re.compile(rb"(\{)\s*%b|%b\s*\}\s*,\s*(\{)" % (_ROLE, _ROLE))
_NEAR_BYTES = 64
_LANDMARKS, _LANDMARK_BYTES = 16, 256
# Stands in for the runs while the rest is parsed. No client can send it.
_MARK = secrets.token_hex(16)

Cut = tuple[int, int]
"""Where a run starts or ends: in the bytes, and in the list of messages."""


class Runs(NamedTuple):
    data: bytes
    messages: Sequence[Json]
    cuts: Sequence[Cut]
    landmarks: frozenset[bytes]


class Parsed(NamedTuple):
    body: Object
    runs: Runs
    unchanged_bytes: int
    """Of the messages before the first edit."""
    tools_bytes: int

    def bytes_shared_with(self, earlier: Object) -> int:
        has_same_tools = earlier.get("tools") is self.body.get("tools")
        return self.unchanged_bytes + self.tools_bytes * has_same_tools


class Splitter:
    def __init__(self, data: bytes) -> None:
        self._data = data
        late = list(islice(_starts_backwards(data), _LANDMARKS))
        self._end = late[MESSAGES_PARSED_AGAIN - 1] if len(late) >= MESSAGES_PARSED_AGAIN else 0
        self.landmarks = frozenset(data[max(at - _LANDMARK_BYTES, 0) : at] for at in late)
        """How its last messages end. The request before it shares most of these."""
        self._messages: list[Json] = []
        self._cuts: list[Cut] = []

    def parse(
        self, earlier: Runs | None, toolsets: Toolsets
    ) -> Generator[None, None, Parsed | None]:
        """Yields after each run that took work. Gives None where only a whole parse can tell."""
        data, view = self._data, memoryview(self._data)
        if (opening := _LIST_START.search(data)) is None:
            return None
        self._cuts = [(opening.end(), 0)]
        known = list(_runs_of(earlier))[::-1] if earlier else []
        while known and data.startswith(known[-1][0], self._at):
            self._add(*known.pop())
        unchanged = self._at - opening.end()
        while self._at < self._end:
            if known and data.startswith(known[-1][0], self._at):
                self._add(*known.pop())
            elif self._parse_up_to(self._next_known(known) or self._next_start()):
                yield
            else:
                break
        rest = b"".join([view[: opening.end()], f'"{_MARK}",'.encode(), view[self._at :]])
        parsed, tools_bytes = toolsets.parse(rest)
        body = as_object(parsed)
        mark, *last = as_list(body.get("messages")) or [None]
        if mark != _MARK:
            return None
        body["messages"] = self._messages + last
        runs = Runs(data, body["messages"], self._cuts, self.landmarks)
        return Parsed(body, runs, unchanged, tools_bytes)

    @property
    def _at(self) -> int:
        return self._cuts[-1][0]

    def _add(self, text: memoryview, messages: Sequence[Json]) -> None:
        self._messages += messages
        end = self._at + len(text)
        # Each turn adds a little, which joins the run before it while that is short.
        if len(self._cuts) > 1 and end - self._cuts[-2][0] < RUN_BYTES:
            self._cuts.pop()
        self._cuts.append((end, len(self._messages)))

    def _parse_up_to(self, end: int) -> bool:
        text = memoryview(self._data)[self._at : end]
        # The 0 is there only if the run ends in a comma, as it must.
        *messages, last = as_list(json_or_none(b"".join([b"[", text, b" 0]"]))) or [None]
        if is_run := bool(messages) and last == 0:
            self._add(text, messages)
        return is_run

    def _next_known(self, known: list[tuple[memoryview, Sequence[Json]]]) -> int | None:
        """Where the earlier request's runs go on after an edit. Drops those that are passed."""
        for _ in range(min(RUNS_SOUGHT, len(known))):
            text = known[-1][0]
            at = self._data.find(text[:4096], self._at + 1, self._at + RUNS_SOUGHT * RUN_BYTES)
            if at > 0 and self._data.startswith(text, at):
                return at
            known.pop()
        return None

    def _next_start(self) -> int:
        role = self._at + RUN_BYTES
        while (role := self._data.find(b'"role"', role + 1, self._end)) > 0:
            if start := _start_near(self._data, role):
                return min(start, self._end)
        return self._end


def _runs_of(runs: Runs) -> Iterator[tuple[memoryview, Sequence[Json]]]:
    for (start, first), (end, after) in pairwise(runs.cuts):
        yield memoryview(runs.data)[start:end], runs.messages[first:after]


def _starts_backwards(data: bytes) -> Iterator[int]:
    role = len(data)
    # Bounded, as a body can hold any number of keys by that name.
    for _ in range(16 * _LANDMARKS):
        if (role := data.rfind(b'"role"', 0, role)) < 0:
            return
        if start := _start_near(data, role):
            yield start


def _start_near(data: bytes, role: int) -> int | None:
    found = _START.search(data, max(role - _NEAR_BYTES // 4, 0), role + _NEAR_BYTES)
    return found.start(found.lastindex or 0) if found else None
