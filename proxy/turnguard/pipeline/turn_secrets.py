"""Keeps secrets out of stored turns.

Only the words that others chose are searched. Our digests would match many a user's pattern.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from turnguard.redaction import Redactor
from turnguard.redaction.clues import like_passwords, named_in
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.link import Candidate


def without_secrets(
    candidate: Candidate, redactor: Redactor, cache: Cache, request: bytes = b""
) -> Candidate | None:
    """A masked name would not compare equal, so whatever holds a secret is left out whole."""
    turn, tools = candidate.turn, candidate.turn.tools
    names = [name for call in turn.client_calls for name in (call.id, call.name)]
    is_named = named_in(redactor.masker, request, like_passwords(names))
    if is_named or _holds_secret(_words_of_turn(turn), redactor):
        return None
    if tools is None:
        return candidate
    key = "secret in tools", tools.key, candidate.context.credential
    holds_secret, suspects = cache.memo(key, lambda: _search_tools(tools, redactor))
    if holds_secret or named_in(redactor.masker, request, suspects):
        return candidate._replace(turn=replace(turn, tools=None))
    return candidate


def _search_tools(tools: Tools, redactor: Redactor) -> tuple[bool, set[bytes]]:
    """Whether they hold a secret, and those of their words that could be one."""
    words = list(_words_of_tools(tools))
    return _holds_secret(words, redactor), like_passwords(words)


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
