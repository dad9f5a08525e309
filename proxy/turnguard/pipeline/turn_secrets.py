"""Keeps secrets out of stored turns.

Only the words that others chose are searched. Our digests would match many a user's pattern.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from turnguard.pipeline.exchange import Exchange
from turnguard.redaction import Redactor
from turnguard.redaction.clues import confirmed_secrets, password_candidates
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
    turn, tools, redactor = candidate.turn, candidate.turn.tools, exchange.redactor
    names = [name for call in turn.client_calls for name in (call.id, call.name)]
    suspects = password_candidates([name for name in names if not _API_ID.fullmatch(name)])
    if _any_is_named(suspects, candidate, exchange) or _holds_secret(
        _words_of_turn(turn), redactor
    ):
        return None
    if tools is None:
        return candidate
    key = "secret in tools", tools.key, candidate.context.credential
    holds_secret, suspects = exchange.checker.cache.memo(
        key, lambda: _search_tools(tools, redactor)
    )
    if holds_secret or _any_is_named(suspects, candidate, exchange):
        return candidate._replace(turn=replace(turn, tools=None))
    return candidate


def _any_is_named(words: set[bytes], candidate: Candidate, exchange: Exchange) -> bool:
    """Whether the request shows one of the words to be a secret.

    Once a conversation's history has been searched for these words, only its last round is.
    """
    if not words:
        return False
    key = "named", candidate.conversation, hash(frozenset(words))
    # The list holds the answer so far. It is empty until the whole history has been searched.
    answer: list[bool] = exchange.checker.cache.memo(key, list)
    text, body = exchange.data, exchange.body
    if answer and exchange.checked and isinstance(body, SplitBody) and body.texts:
        text = b"".join([body.other_text, *body.texts[exchange.checked.conversation.last.start :]])
    answer[:] = [any(answer) or bool(confirmed_secrets(exchange.redactor.masker, text, words))]
    return answer[0]


def _search_tools(tools: Tools, redactor: Redactor) -> tuple[bool, set[bytes]]:
    """Whether they hold a secret, and those of their words that could be one."""
    words = list(_words_of_tools(tools))
    return _holds_secret(words, redactor), password_candidates(words)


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
