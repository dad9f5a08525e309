"""Keeps secrets out of stored turns.

Only the words that others chose are searched. Our digests would match many a user's pattern.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from turnguard.pipeline.exchange import Exchange
from turnguard.redaction import Redactor
from turnguard.redaction.clues import MAX_WORDS, confirmed_secrets, password_candidates
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.link import Candidate

# The API makes these at random, so no client can have chosen one as its password.
_API_ID = re.compile(r"toolu_(?:[a-z]+_)?01[0-9A-Za-z]{22}")


def without_secrets(candidate: Candidate, exchange: Exchange) -> Candidate | None:
    """Returns the turn without its tools, or None, if those or the turn itself hold a secret.

    They cannot be masked instead, because a masked name would not compare equal.
    """
    turn, redactor = candidate.turn, exchange.redactor
    if _holds_secret(_words_of_turn(turn), redactor):
        return None
    names = [name for call in turn.client_calls for name in (call.id, call.name)]
    in_calls = password_candidates([name for name in names if not _API_ID.fullmatch(name)])
    tools_hold_secret, in_tools = False, set[bytes]()
    if tools := turn.tools:
        key = "secret in tools", tools.key, candidate.context.credential
        search = partial(_search_tools, tools, redactor)
        tools_hold_secret, in_tools = exchange.checker.cache.memo(key, search)
    named_tools = _named(in_tools, candidate, exchange)
    if named_tools & in_calls or _named(in_calls - in_tools, candidate, exchange):
        return None
    if tools_hold_secret or named_tools:
        return candidate._replace(turn=replace(turn, tools=None))
    return candidate


def _named(words: set[bytes], candidate: Candidate, exchange: Exchange) -> set[bytes]:
    """Returns the words that the request shows to be secrets.

    Once a conversation's history has been searched for these words, only its last round is.
    """
    if not words:
        return set()
    cache, key = exchange.checker.cache, ("named", candidate.conversation, hash(frozenset(words)))
    text, body, earlier = exchange.data, exchange.body, cache.get(key)
    if earlier is not None and exchange.checked and isinstance(body, SplitBody) and body.other_text:
        last_round = range(exchange.checked.conversation.last.start, len(body))
        text = b"".join([body.other_text, *map(body.text, last_round)])
    found = confirmed_secrets(exchange.redactor.masker, text, words)
    named: set[bytes] = cache.memo(key, set) if earlier is None else earlier
    named.update(found)
    return named


def _search_tools(tools: Tools, redactor: Redactor) -> tuple[bool, set[bytes]]:
    """Whether they hold a secret, and those of their words that could be one."""
    words = list(_words_of_tools(tools))
    return _holds_secret(words, redactor), set(sorted(password_candidates(words))[:MAX_WORDS])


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
