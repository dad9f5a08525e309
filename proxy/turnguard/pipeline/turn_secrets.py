"""Keeps secrets out of stored turns.

Only the words that others chose are searched. Our digests would match many a user's pattern.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from turnguard.redaction import Redactor
from turnguard.redaction.detect.values import Look, look_of
from turnguard.redaction.masker import encode
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.link import Candidate

# Only this many bytes around a word are searched, in a few places, as the response waits for it.
REACH, MOST_PLACES = 120, 8
_ID_FIELDS = (b'name":"', b'name": "', b'id":"', b'id": "')


def without_secrets(
    candidate: Candidate, redactor: Redactor, cache: Cache, request: bytes = b""
) -> Candidate | None:
    """A masked name would not compare equal, so whatever holds a secret is left out whole."""
    turn, tools = candidate.turn, candidate.turn.tools
    names = [name for call in turn.client_calls for name in (call.id, call.name)]
    if _holds_secret(_words_of_turn(turn), redactor) or _is_named_in(request, names, redactor):
        return None
    if tools is None:
        return candidate
    key = "secret in tools", tools.key, candidate.context.credential
    holds_secret, suspects = cache.memo(key, lambda: _search_tools(tools, redactor))
    if holds_secret or _is_named_in(request, suspects, redactor):
        return candidate._replace(turn=replace(turn, tools=None))
    return candidate


def _search_tools(tools: Tools, redactor: Redactor) -> tuple[bool, list[str]]:
    """Whether they hold a secret, and those of their words that could be one."""
    words = list(filter(None, _words_of_tools(tools)))
    return _holds_secret(words, redactor), [word for word in words if _could_be_secret(word)]


def _could_be_secret(word: str) -> bool:
    return look_of(encode(word)) >= Look.NUMBERED


def _is_named_in(request: bytes, words: Iterable[str], redactor: Redactor) -> bool:
    """Whether the request shows one of the words to be a secret, as `DB_PASSWORD=word` does."""
    scanner = redactor.masker.scanner.certain
    for word in map(encode, filter(_could_be_secret, words)):
        places = re.finditer(re.escape(word), request)
        named = (m for m in places if not request.endswith(_ID_FIELDS, 0, m.start()))
        for place in islice(named, MOST_PLACES):
            around = request[max(0, place.start() - REACH) : place.end() + REACH]
            if any(word in around[start:end] for start, end, _ in scanner.scan(around)):
                return True
    return False


def _words_of_turn(turn: Turn) -> Iterator[str | None]:
    yield from (turn.stop_reason, *turn.models, *turn.running)
    yield from (turn.container_id, turn.container_expires_at)
    for block in turn.blocks:
        is_digest = block.type == "text" or block.type in THINKING
        yield from (block.type, block.name, block.caller, None if is_digest else block.key)
    for call in (*turn.client_calls, *turn.open_calls):
        yield from (call.id, call.name, call.type, call.caller, call.toolset, call.mcp_server)


def _words_of_tools(tools: Tools) -> Iterator[str | None]:
    for tool in tools.entries:
        yield from (tool.name, tool.type, tool.mcp_server, *tool.fields)


def _holds_secret(words: Iterable[str | None], redactor: Redactor) -> bool:
    text = " ; ".join(dict.fromkeys(filter(None, words)))
    return redactor.id(text) != text
