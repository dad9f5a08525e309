"""Keeps secrets out of stored turns.

Only the words that others chose are searched. Our digests would match many a user's pattern.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from turnguard.redaction import Redactor
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.link import Candidate

# Agents resend the same few lists of tools.
MOST_CLEAN_TOOLSETS = 1024


class TurnSecrets:
    def __init__(self) -> None:
        self._clean_toolsets: set[tuple[str, str]] = set()

    def without(self, candidate: Candidate, redactor: Redactor) -> Candidate | None:
        """A masked name would not compare equal, so whatever holds a secret is left out whole."""
        turn = candidate.turn
        if _holds_secret(_words_of_turn(turn), redactor):
            return None
        if turn.tools is None:
            return candidate
        if (key := (turn.tools.key, candidate.context.credential)) not in self._clean_toolsets:
            if _holds_secret(_words_of_tools(turn.tools), redactor):
                return candidate._replace(turn=replace(turn, tools=None))
            if len(self._clean_toolsets) >= MOST_CLEAN_TOOLSETS:
                self._clean_toolsets.clear()
            self._clean_toolsets.add(key)
        return candidate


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
    return redactor.text(text) != text
