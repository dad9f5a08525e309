"""Reads the `stream-json` output of Claude Code and the Agent SDK, as a history per agent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from turnguard.files.documents import Document
from turnguard.files.formats import client_lines
from turnguard.files.line_history import LineHistory, MessageLine, message_of
from turnguard.files.recorded import RecordedRequest
from turnguard_rules.model.shape import Object, as_object, as_text


@dataclass(slots=True)
class _Agent:
    turns: list[list[MessageLine]] = field(default_factory=list)
    reply_id: str = ""
    error: client_lines.LoggedError | None = None


class _Stream(LineHistory):
    def new_line(self, neighbour: Object, message: Object) -> Object:
        agent = {key: neighbour.get(key) for key in ("parent_tool_use_id", "session_id")}
        return {"type": message["role"], "message": message, **agent}


class StreamJson:
    def __init__(self) -> None:
        self._agents = defaultdict[tuple[str, str], _Agent](_Agent)

    def take(self, document: Document) -> bool:
        fields = as_object(document.value)
        if not client_lines.is_message_line(fields):
            return False
        agent = self._agents[
            as_text(fields.get("session_id")), as_text(fields.get("parent_tool_use_id"))
        ]
        if error := client_lines.api_error(document):
            agent.error = error
            return True
        line, turns = client_lines.line_of(document), agent.turns
        reply_id = as_text(fields["message"].get("id"))
        if turns and fields["type"] == turns[-1][0].message["role"]:
            turns[-1].append(line)
        elif reply_id and reply_id == agent.reply_id and len(turns) > 1:
            # A tool can finish while its reply is still arriving.
            turns[-2].append(line)
        else:
            turns.append([line])
        if fields["type"] == "assistant":
            agent.reply_id, agent.error = reply_id, None
        return True

    def histories(self) -> Iterator[RecordedRequest]:
        for agent in self._agents.values():
            if turns := [turn for turn in map(client_lines.joined, agent.turns) if turn]:
                body = {"messages": list(map(message_of, turns))}
                yield client_lines.history(_Stream(turns), body, "conversation", agent.error)
