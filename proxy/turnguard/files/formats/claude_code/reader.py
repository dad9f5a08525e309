"""Joins the live branch's lines into the messages that the client would send."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from turnguard.files.documents import Document
from turnguard.files.formats import client_lines
from turnguard.files.formats.claude_code.healing import downgrader_for
from turnguard.files.formats.claude_code.tree import Node, Tree
from turnguard.files.formats.claude_code.writer import SessionSource
from turnguard.files.line_history import LineBlock, MessageLine, message_of
from turnguard.files.recorded import RecordedRequest
from turnguard_rules.model.shape import Object, as_list, as_object, as_text

# With this beta, attachments go as system messages. Without it they join the user's text.
_SYSTEM_MESSAGES = "mid-conversation"


@dataclass(slots=True)
class _Round:
    reply: list[Node] = field(default_factory=list)
    answer: list[Node] = field(default_factory=list)


class ClaudeCodeSession:
    def __init__(self) -> None:
        self._tree = Tree()
        self._version = ""
        self._shapes: dict[str, Document] = {}
        self._request: Object = {}
        """The last `api-request` line, in which the client logs what it sent."""

    @property
    def has_lines(self) -> bool:
        return bool(self._tree.nodes)

    def take(self, document: Document) -> bool:
        fields = as_object(document.value)
        kind = as_text(fields.get("type"))
        if "parentUuid" in fields and isinstance(fields.get("uuid"), str):
            is_boundary = fields.get("subtype") == "compact_boundary"
            compaction = fields.get("compactMetadata", {}) if is_boundary else None
            self._tree.add(_node(document), document.position, compaction)
            self._version = as_text(fields.get("version")) or self._version
        elif "leafUuid" in fields:
            self._tree.point(document.position, as_text(fields["leafUuid"]), kind == "last-prompt")
        elif kind == "api-request-shape":
            self._shapes[as_text(fields.get("shapeHash"))] = document
        elif kind == "api-request":
            self._request = fields
        else:
            return kind == "api-request-blob"
        return True

    def histories(self) -> Iterator[RecordedRequest]:
        branch = self._tree.live_branch
        params = as_object(self._request.get("params"))
        has_system = any(_SYSTEM_MESSAGES in as_text(beta) for beta in as_list(params.get("betas")))
        turns = [turn for r in _rounds(branch) for turn in _turns(r, has_system) if turn]
        if not turns:
            return
        body: Object = {"messages": list(map(message_of, turns))}
        last = next((node for node in reversed(branch) if node.error or node.model), None)
        error = last.error if last else None
        # Tools come from the client's setup, so they are checked only to explain a rejection.
        shape = self._shapes.get(as_text(self._request.get("shapeHash"))) if error else None
        if shape:
            body["tools"] = as_object(shape.value.get("shape")).get("tools")
        if model := params.get("model") or (last and last.model):
            body["model"] = model
        ending = last.positions[-1] if last and error else None
        tools = shape.position if shape else None
        source = SessionSource(turns, self._tree, tools, ending)
        session = client_lines.history(source, body, "session", error)
        yield replace(session, downgrade=downgrader_for(self._version))


def _node(document: Document) -> Node:
    fields = document.value
    parent, kind = as_text(fields["parentUuid"]), as_text(fields.get("type"))
    node = Node(fields["uuid"], parent, kind, bool(fields.get("isSidechain")))
    if rendered := as_list(fields.get("rendered")):
        # Attachments get placeholder blocks, so that paths in an API error match the right block.
        blocks = [{"type": "text", "text": "(an attachment)"} for _ in rendered]
        message = {"role": fields.get("renderedRole"), "content": blocks}
        node.line = MessageLine(document.position, message, is_editable=False)
    elif client_lines.is_message_line(fields):
        node.error = client_lines.api_error(document)
        node.line = None if node.error else client_lines.line_of(document)
        if node.line and kind == "assistant":
            node.reply_id = as_text(fields["message"].get("id")) or node.uuid
            node.model = as_text(fields["message"].get("model")).replace("<synthetic>", "")
    return node


def _rounds(branch: list[Node]) -> list[_Round]:
    rounds = [_Round()]
    has_results = has_user_text = False
    for node in (node for node in branch if node.line):
        last = rounds[-1]
        # A tool can finish while its reply is still arriving.
        continues_reply = last.reply and (
            last.reply[-1].reply_id == node.reply_id or not has_results
        )
        if not node.reply_id:
            last.answer.append(node)
            has_results |= node.is_result
            has_user_text |= node.type == "user" and not node.is_result
        elif continues_reply and not has_user_text:
            last.reply.append(node)
        else:
            rounds.append(_Round([node]))
            has_results = has_user_text = False
    return rounds


def _turns(round: _Round, has_system: bool) -> Iterator[list[LineBlock]]:
    def lines(nodes: list[Node]) -> list[MessageLine]:
        return [node.line for node in sorted(nodes, key=lambda node: node.order) if node.line]

    yield client_lines.joined(lines(round.reply))
    editable = [node.line for node in round.answer if node.line and node.line.is_editable]
    if not (parts := client_lines.joined(editable)):
        return
    if len(editable) > 1:
        results = client_lines.joined(lines(round.answer))
        others = [part for part in parts if not client_lines.is_result(part)]
        parts = [*filter(client_lines.is_result, results), *others]
    attached = [line for line in lines(round.answer) if not line.is_editable]
    system = {line: None for line in attached if has_system and line.message["role"] == "system"}
    if not any(map(client_lines.is_result, parts)):
        parts = [*client_lines.joined(line for line in attached if line not in system), *parts]
    yield parts
    yield client_lines.joined(list(system)[:1])
