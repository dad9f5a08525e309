"""A session's lines form a tree by `parentUuid`. Resuming sends one branch of that tree."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from turnguard.files.documents import Position
from turnguard.files.formats.client_lines import LoggedError, is_result
from turnguard.files.line_history import MessageLine
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text


@dataclass(slots=True, eq=False)
class Node:
    """The fields kept from a line that has a uuid. Most of a large session is never sent."""

    uuid: str
    parent: str
    type: str
    is_sidechain: bool
    line: MessageLine | None = None
    """The line's message, or None if the line is not sent to the API."""
    reply_id: str = ""
    model: str = ""
    error: LoggedError | None = None
    order: int = 0
    positions: list[Position] = field(default_factory=list)
    """The position of every copy of the line in the file."""

    @property
    def is_result(self) -> bool:
        parts = self.line.parts() if self.line and self.type == "user" else ()
        return any(map(is_result, parts))


class Tree:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pointers: list[tuple[Position, str]] = []
        """The position and `leafUuid` of each line that points at a leaf."""
        self._start = ""
        self._preserved: list[str] = []
        """The lines from before the last compaction that are still sent."""
        self._boundary: Node | None = None
        self._compaction: Object = {}

    def add(self, node: Node, position: Position, compaction: Json) -> None:
        earlier = self.nodes.get(node.uuid)
        node.order = earlier.order if earlier else len(self.nodes)
        node.positions = [*(earlier.positions if earlier else ()), position]
        self.nodes[node.uuid] = node
        if compaction is not None:
            self._boundary, self._compaction = node, as_object(compaction)
            uuids = as_list(as_object(self._compaction.get("preservedMessages")).get("uuids"))
            self._preserved = [uuid for uuid in map(as_text, uuids) if uuid in self.nodes]

    def point(self, position: Position, uuid: str, is_start: bool) -> None:
        """Records a pointer to a leaf. `is_start` says that a resume starts from that leaf."""
        self.pointers.append((position, uuid))
        self._start = uuid if is_start else self._start

    def depends_on(self, node: Node) -> bool:
        """Returns whether a resume needs this line to find its branch, even if it is empty."""
        has_branches = len(self.live_branch) < len(self.nodes)
        return node.uuid in self._preserved or (has_branches and node is self.live_branch[-1])

    @cached_property
    def live_branch(self) -> list[Node]:
        """The nodes that a resume sends. Read it only after every line has been added."""
        parents = self._parents()
        children = defaultdict[Node | None, list[Node]](list)
        for node, parent in parents.items():
            children[parent].append(node)
        chain: dict[Node, None] = {}
        link = self._leaf(parents, children)
        while link and link not in chain:
            chain[link], link = None, parents[link]

        def beside(node: Node) -> Iterator[Node]:
            """Yields the parallel calls and results of a reply, which branch off the main chain."""
            stack = [node]
            while stack:
                for child in children.pop(stack.pop(), ()):
                    if child not in chain and (child.reply_id == node.reply_id or child.is_result):
                        stack.append(child)
                        yield child

        return [
            n for node in reversed(chain) for n in (node, *(beside(node) if node.reply_id else ()))
        ]

    def _parents(self) -> dict[Node, Node | None]:
        # Older versions keep a sub-agent's lines in the main file, and newer ones in its own.
        nodes = list(self.nodes.values())
        nodes = [node for node in nodes if not node.is_sidechain] or nodes
        by_uuid = {node.uuid: node for node in nodes}
        parents: dict[Node, Node | None] = {}
        for before, node in zip([None, *nodes], nodes, strict=False):
            # Where a parent line was deleted, the client uses the previous line instead.
            parents[node] = by_uuid.get(node.parent, before) if node.parent else None
        self._splice_preserved(parents, by_uuid)
        return parents

    def _splice_preserved(self, parents: dict[Node, Node | None], by_uuid: dict[str, Node]) -> None:
        listed = as_object(self._compaction.get("preservedMessages"))
        segment = as_object(self._compaction.get("preservedSegment"))
        anchor = by_uuid.get(as_text((listed or segment).get("anchorUuid")))
        ends = [as_text(segment.get(key)) for key in ("headUuid", "tailUuid")]
        kept = [by_uuid[uuid] for uuid in (self._preserved if listed else ends) if uuid in by_uuid]
        if not (anchor and kept):
            return
        parents.update({node: kept[-1] for node, parent in parents.items() if parent is anchor})
        # A segment's lines are already chained from its head to its tail.
        parents.update(zip(kept if listed else kept[:1], [anchor, *kept], strict=False))

    def _leaf(
        self, parents: dict[Node, Node | None], children: dict[Node | None, list[Node]]
    ) -> Node | None:
        """Returns the newest leaf below the last pointer, which may be out of date."""
        start, boundary = self.nodes.get(self._start), self._boundary
        if start and boundary and start.order < boundary.order:
            start = boundary
        under = {start: None} if start in parents else dict.fromkeys(parents)
        stack = list(under)
        while stack:
            new = [child for child in children.get(stack.pop(), ()) if child not in under]
            under.update(dict.fromkeys(new))
            stack += new
        tips = [node for node in under if node and node not in children] or [*filter(None, under)]
        return max(tips, key=lambda node: node.order, default=None)
