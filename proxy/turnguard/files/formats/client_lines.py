"""Helpers for Claude Code's two formats, which both split a message over several lines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnguard.files.documents import Document
from turnguard.files.line_history import LineBlock, MessageLine
from turnguard.files.recorded import RecordedRequest, RequestSource
from turnguard.files.rejection_notes import RejectionNote
from turnguard_rules.checks.request.empty_content import empty_in_results
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text

# The file ends where the user will speak next, and the client's own text follows results by design.
_RULES_OFF = frozenset({"prefill-malformed", "sibling-text"})

_API_ERROR = re.compile(r"API Error: (\d{3}) (.*)", re.DOTALL)


class LoggedError(NamedTuple):
    status: int | None
    words: str
    note: RejectionNote


def is_message_line(value: Json) -> bool:
    """Tests a line's `type`, since lines that are never sent have a `message` too."""
    fields = as_object(value)
    is_message = "content" in as_object(fields.get("message"))
    return is_message and fields.get("type") in ("user", "assistant")


def line_of(document: Document) -> MessageLine:
    message = {"role": document.value["type"], "content": document.value["message"]["content"]}
    return MessageLine(document.position, message, at=("message",))


def is_result(part: LineBlock) -> bool:
    return as_object(part.value).get("type") == "tool_result"


def joined(lines: Iterable[MessageLine]) -> list[LineBlock]:
    """Returns the blocks of the lines that make up one message. An empty line adds none."""
    return [part for line in lines if line.message["content"] != [] for part in line.parts()]


def api_error(document: Document) -> LoggedError | None:
    """Returns the API error that a line displays to the user, or None for a real message."""
    fields = document.value
    message = fields["message"]
    words = "".join(as_text(as_object(block).get("text")) for block in as_list(message["content"]))
    quoted = _API_ERROR.match(words) if message.get("model") == "<synthetic>" else None
    if not (quoted or fields.get("isApiErrorMessage") or fields.get("error")):
        return None
    status = fields.get("apiErrorStatus") or (quoted and int(quoted[1]))
    exact = as_text(as_object(fields.get("apiErrorParams")).get("server_message"))
    return LoggedError(
        status if isinstance(status, int) else None,
        exact or (quoted[2] if quoted else words),
        RejectionNote.of(fields, document.position),
    )


def history(
    source: RequestSource, body: Object, kind: str, error: LoggedError | None
) -> RecordedRequest:
    """Builds the request for a history. `error` is the API error that the history ends in."""
    status, words, note = error or (None, None, None)
    return RecordedRequest(
        source,
        body,
        messages_only=True,
        status=status,
        response=words,
        note=note,
        kind=kind,
        starts_recording=True,
        rules_off=_RULES_OFF,
        more_rules=[_empty_in_old_results],
    )


@rule("empty-content", Severity.WARNING, scope=Scope.ANYWHERE)
def _empty_in_old_results(check: RuleContext) -> Iterator[Problem]:
    # The proxy warns only while the turn is new. This client sends it again on every resume.
    for round in check.request.rounds[:-1]:
        yield from empty_in_results(round)
