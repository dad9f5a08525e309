"""Reads JSON Lines of `{role, content}` as one history, with one message per line."""

from collections.abc import Iterator

from turnguard.files.documents import Document
from turnguard.files.line_history import LineHistory, MessageLine
from turnguard.files.recorded import RecordedRequest
from turnguard_rules.model.shape import as_object

# Other APIs' content fields are included, so that such a history is reported as foreign.
_CONTENT_FIELDS = frozenset({"content", "parts", "tool_calls"})


class MessageLines:
    def __init__(self) -> None:
        self._lines: list[MessageLine] = []

    def take(self, document: Document) -> bool:
        fields = as_object(document.value)
        if is_message := "role" in fields and not _CONTENT_FIELDS.isdisjoint(fields):
            self._lines.append(MessageLine(document.position, fields))
        return is_message

    def histories(self) -> Iterator[RecordedRequest]:
        messages = [line.message for line in self._lines]
        # Lines that are all from the assistant are saved responses, not a history.
        if any(message["role"] != "assistant" for message in messages):
            source = LineHistory([line.parts() for line in self._lines])
            yield RecordedRequest(
                source, {"messages": messages}, messages_only=True, kind="conversation"
            )
