"""Writes a repair into a session, and keeps the parent links valid."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from uuid import NAMESPACE_OID, uuid5

from turnguard.files.documents import Position
from turnguard.files.editor import FileEditor
from turnguard.files.formats.claude_code.tree import Node, Tree
from turnguard.files.line_history import LineHistory, content_edit
from turnguard_rules.model.edit import Replace
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Object
from turnguard_rules.repairs.engine import Repair

# The fields that a new line copies from its neighbour.
_ENVELOPE = ("isSidechain", "agentId", "timestamp", "userType", "cwd", "sessionId", "version")


@dataclass(frozen=True)
class SessionSource(LineHistory):
    tree: Tree
    tools: Position | None
    refusal: Position | None
    """The line of the API's error, if the session ends in a failed request."""

    def line(self, path: Path) -> int:
        own = self.tools if path[:1] == ("tools",) else self.refusal
        return own.line_of(()) if own and path[:1] != ("messages",) else super().line(path)

    def write(self, editor: FileEditor, repair: Repair) -> None:
        plan, tree = self.plan(repair), self.tree
        node_of = {node.line: node for node in tree.nodes.values() if node.line}
        for line in plan.removed:
            if tree.depends_on(node_of[line]):
                plan.contents[line] = []
        for line, content in plan.contents.items():
            editor.edit(line.position, [content_edit(line, content)])

        gone = [node_of[line] for line in plan.removed if line not in plan.contents]
        links = _Links(tree, gone, ([node_of[part.line] for part in turn] for turn in self.turns))
        for position in (position for node in gone for position in node.positions):
            editor.remove(position)
        for after, messages in plan.added.items():
            node = node_of[after or self.turns[0][0].line]
            beside, parent = node.positions[0], node.uuid if after else node.parent
            lines = list(_new_lines(editor.value(beside), parent, messages))
            links.followed[parent] = lines[-1]["uuid"]
            editor.add(beside, lines, before=after is None)
        self._relink(editor, links)

    def _relink(self, editor: FileEditor, links: "_Links") -> None:
        live = set(self.tree.live_branch)
        for node in self.tree.nodes.values():
            parent = links.successor(node.parent, node.order, is_live=node in live)
            if parent != node.parent and node.uuid not in links.removed:
                # Of a line's copies, the client reads the last.
                editor.edit(node.positions[-1], [Replace(("parentUuid",), parent or None)])
        for position, uuid in self.tree.pointers:
            if (leaf := links.successor(uuid, inf, is_live=True)) != uuid:
                editor.edit(position, [Replace(("leafUuid",), leaf or None)])


class _Links:
    """Works out the new parent links after lines have been removed and added."""

    def __init__(self, tree: Tree, gone: list[Node], turns: Iterable[list[Node]]) -> None:
        self.removed = {node.uuid: node.parent for node in gone}
        self.followed: dict[str, str] = {}
        """Maps each uuid that new lines follow to the uuid of the last such line."""
        self._nodes = tree.nodes
        self._turns = {node.uuid: turn for turn in turns for node in turn}

    def successor(self, uuid: str, order: float, is_live: bool) -> str:
        """Returns the uuid that replaces `uuid` as the parent of the line at `order`.

        Only live lines move behind new lines, so that an abandoned branch stays abandoned.
        """
        passed = [uuid]
        # A damaged file's parents may form a loop.
        while uuid in self.removed and len(passed) <= len(self.removed):
            passed.append(uuid := self.removed[uuid])
        if not is_live:
            return uuid
        if len(passed) > 1 and uuid in self._nodes:
            # A result's parent is its own call, but later lines must follow the whole turn.
            near = (node for each in passed for node in self._turns.get(each, ()))
            kept = [node for node in near if node.uuid not in self.removed and node.order < order]
            uuid = max([self._nodes[uuid], *kept], key=lambda node: node.order).uuid
        return self.followed.get(uuid, uuid)


def _new_lines(neighbour: Object, parent: str, messages: list[Object]) -> Iterator[Object]:
    envelope = {key: neighbour[key] for key in _ENVELOPE if key in neighbour}
    for message in messages:
        # The uuid is deterministic, so that a file is always repaired to the same bytes.
        uuid = str(uuid5(NAMESPACE_OID, json.dumps([parent, message])))
        link = {"parentUuid": parent or None, "uuid": uuid}
        yield {"type": message["role"], "message": message, **link, **envelope}
        parent = uuid
