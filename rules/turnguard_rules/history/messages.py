"""Diffs two lists of messages, and describes each change in words."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from turnguard_rules.history.alignment import Alignment, BlockEntry, entries_of
from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.history.values import Leaf, is_same, leaves
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.message import Block, Message
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Json, as_list, as_object, as_text, shown
from turnguard_rules.model.vocabulary import THINKING, TOOL_RESULT
from turnguard_rules.turns.reply import blocks_to_echo


class MessageChanges:
    def __init__(self, old: list[Json], reply: list[Json], new: list[Json]) -> None:
        """`reply` is the content of the response to `old`, if `new` should echo it."""
        old, reply = _with_prefill_joined(old, reply, new)
        self._reply = Message(len(old), {"role": "assistant", "content": reply})
        self._old = [*old, self._reply.data] if reply else old
        self._new = new
        self._aligned = Alignment(self._old, new[: self._echo_end(old)] if reply else new)

    def __iter__(self) -> Iterator[Change]:
        aligned = self._aligned
        optional = {b.path for b in self._reply.blocks} - {
            b.path for b in blocks_to_echo(self._reply.blocks)
        }
        removed = [entry for entry in aligned.removed if entry.block.path not in optional]
        yield from map(self._removed, _runs(removed))
        for old, new in aligned.edited:
            yield from self._edited(old, new)
        sources = {new: old for old, new in aligned.moved}
        for run in _runs(sources):
            yield self._moved(run, sources[run[0]])
        new_turn = aligned.last_match + 1
        if removed and removed[-1].index == self._reply.index:
            # An assistant message that replaces the reply is a change, not a new turn.
            new_turn += bool(_last_assistant(self._new[new_turn : new_turn + 1]))
        yield from map(self._added, _runs(p for p in aligned.added if p.index < new_turn))
        yield from self._repeated(aligned.last_match)

    def _repeated(self, echo: int) -> Iterator[Change]:
        """Reports history that was appended to itself, as happens after a reload."""
        new, last = self._new, _last_assistant(self._new)
        if last is None or not 0 <= echo < last.index or not is_same(new[echo], last.data):
            return
        most = min(echo + 1, last.index - echo)
        count = next(
            (n for n in range(most) if not is_same(new[echo - n], new[last.index - n])), most
        )
        start = last.index - count + 1
        run = [entry for n in range(start, last.index + 1) for entry in entries_of(n, new[n])]
        # One repeated text may be real, as when a model says "Done." twice.
        if count == 1 and not _ids(run):
            return
        summary = f"{self._subject(run)} added as a copy of what was already there"
        path, value = _extent(run, new)
        yield Change("added", path, summary, ChangedPart.MESSAGES, new=value, calls=_ids(run))

    def _echo_end(self, old: list[Json]) -> int:
        """Returns where the new turn starts, so that it is not matched to an equal old turn."""
        echo, before = _last_assistant(self._new), _last_assistant(old)
        if echo is None or (
            before and before.normal_hash == echo.normal_hash != self._reply.normal_hash
        ):
            return len(self._new)
        return echo.index + 1

    def _removed(self, run: list[BlockEntry]) -> Change:
        summary = f"{self._subject(run, is_old=True)} dropped"
        part = _run_part(run)
        blocks = [entry.block for entry in run]
        if self._is_compacted(run):
            summary, part = f"{summary}, which a compaction block stands for", ChangedPart.UNREAD
        elif cut := next(filter(self._breaks_a_pair, blocks), None):
            summary += f"; the cut fell between the call to {self._tool(cut)} and its result"
            part = ChangedPart.PAIR
        path, value = _extent(run, self._old)
        return Change("removed", path, summary, part, old=value, calls=_ids(run))

    def _added(self, run: list[BlockEntry]) -> Change:
        path, value = _extent(run, self._new)
        summary = f"{self._subject(run)} inserted"
        is_summary = any(entry.block.is_summary for entry in run)
        part = ChangedPart.UNREAD if is_summary else _run_part(run)
        return Change("added", path, summary, part, new=value, calls=_ids(run))

    def _moved(self, run: list[BlockEntry], source: BlockEntry) -> Change:
        path, _ = _extent(run, self._new)
        origin = dotted(source.block.path[: len(path)])
        summary = f"{self._subject(run)} moved there from {origin}"
        return Change("moved", path, summary, _run_part(run), calls=_ids(run))

    def _edited(self, old: BlockEntry, new: BlockEntry) -> Iterator[Change]:
        if (leaf := next(leaves(old.form, new.form), None)) is None:
            return
        path, name = new.block.path, self._name(old.block)
        if leaf.path[0] == "content" and old.block.type == TOOL_RESULT:
            leaf = _as_text(leaf, old, new)
        elif leaf.path[0] not in ("text", "thinking"):
            name = f"`{leaf.name}` of {name}"
            path += leaf.path if leaf.path[0] == "input" and leaf.new is not None else ()
        summary = f"{name} at {dotted(new.block.path)} {leaf.verb}"
        part, calls = _part(new.block), _ids([old, new])
        yield Change("edited", path, summary, part, old.form, new.form, calls)

    def _subject(self, run: list[BlockEntry], is_old: bool = False) -> str:
        first, last = run[0], run[-1]
        in_reply = is_old and first.index == self._reply.index
        if not _is_whole(run):
            where = "in the reply" if in_reply else f"at {dotted(first.block.path)}"
            return f"{self._name(first.block)} {where} was"
        if first.index < last.index:
            joint = "and" if first.index + 1 == last.index else "to"
            return f"messages {first.index} {joint} {last.index} were"
        return "the reply was" if in_reply else f"message {first.index} ({shown(first.role)}) was"

    def _name(self, block: Block) -> str:
        if block.is_call:
            return f"the call to {self._tool(block)}"
        if block.is_result:
            return f"the result of {self._tool(block)}"
        if block.type in ("", "text"):
            return f"the {block.type or 'message'}"
        return f"the {shown(block.type)} block"

    def _tool(self, block: Block) -> str:
        return f"`{shown(block.name or self._tools.get(block.id) or block.id)}`"

    @lazy
    def _tools(self) -> dict[str, str]:
        blocks = (block for message in self._old for block in _content(message) if "name" in block)
        return {as_text(block.get("id")): as_text(block["name"]) for block in blocks}

    def _breaks_a_pair(self, dropped: Block) -> bool:
        calls, results = self._sent_ids
        own, other = (calls, results) if dropped.is_call else (results, calls)
        return bool(dropped.id) and dropped.id in other and dropped.id not in own

    @lazy
    def _sent_ids(self) -> tuple[set[str], set[str]]:
        blocks = [block for message in self._new for block in _content(message)]
        calls, results = ({as_text(b.get(key)) for b in blocks} for key in ("id", "tool_use_id"))
        return calls, results

    def _is_compacted(self, run: list[BlockEntry]) -> bool:
        """Whether the run came before a compaction block, and so was ignored by the API."""
        if self._compaction and run[-1].block.path < self._compaction:
            return bool(self._new_summaries)
        # An on-demand summary opens the new history, and replaces the messages that it covers.
        is_new = self._compaction is None and any(p[1] == 0 for p in self._new_summaries)
        return is_new and run[0].index == 0

    @lazy
    def _new_summaries(self) -> list[Path]:
        return _summaries(self._new)

    @lazy
    def _compaction(self) -> Path | None:
        return max(_summaries(self._old), default=None)


def _content(message: Json) -> Iterator[dict[str, Json]]:
    return map(as_object, as_list(as_object(message).get("content")))


def _summaries(messages: list[Json]) -> list[Path]:
    return [
        ("messages", index, "content", place)
        for index, message in enumerate(messages)
        for place, block in enumerate(_content(message))
        if block.get("type") == "compaction" and Block.read((), block).is_summary
    ]


def _last_assistant(messages: list[Json]) -> Message | None:
    for index in reversed(range(len(messages))):
        if as_object(messages[index]).get("role") == "assistant":
            return Message(index, messages[index])
    return None


def _with_prefill_joined(
    old: list[Json], reply: list[Json], new: list[Json]
) -> tuple[list[Json], list[Json]]:
    """Joins a prefill and its reply if the client echoes them as one text."""
    prefill, echo = _last_assistant(old[-1:]), _last_assistant(new)
    if not (reply and prefill and prefill.blocks and echo):
        return old, reply
    *before, start = prefill.blocks
    joined = {"type": "text", "text": start.text + Block.read((), reply[0]).text}
    if start.text in ("", joined["text"]) or all(b.text != joined["text"] for b in echo.blocks):
        return old, reply
    return old[:-1], [*(block.data for block in before), joined, *reply[1:]]


def _runs(pieces: Iterable[BlockEntry]) -> list[list[BlockEntry]]:
    """Groups adjacent whole messages into runs. Any other entry is a run by itself."""
    runs: list[list[BlockEntry]] = []
    whole_until = None
    for index, group in groupby(pieces, lambda entry: entry.index):
        message = list(group)
        if not _is_whole(message):
            runs += ([entry] for entry in message)
            continue
        if whole_until == index:
            runs[-1] += message
        else:
            runs.append(message)
        whole_until = index + 1
    return runs


def _is_whole(run: list[BlockEntry]) -> bool:
    return len(run) >= run[0].siblings


def _extent(run: list[BlockEntry], messages: list[Json]) -> tuple[Path, Json]:
    if _is_whole(run):
        return ("messages", run[0].index), messages[run[0].index : run[-1].index + 1]
    return run[0].block.path, run[0].form


def _run_part(run: list[BlockEntry]) -> ChangedPart:
    return ChangedPart.MESSAGES if _is_whole(run) else _part(run[0].block)


def _part(block: Block) -> ChangedPart:
    if block.type in THINKING:
        return ChangedPart.THINKING
    return (
        ChangedPart.CALL if block.is_call else ChangedPart.RESULT if block.id else ChangedPart.BLOCK
    )


def _ids(run: list[BlockEntry]) -> frozenset[str]:
    return frozenset(entry.block.id for entry in run if entry.block.id)


def _as_text(leaf: Leaf, old: BlockEntry, new: BlockEntry) -> Leaf:
    """Compares the joined text of two results, however many blocks it is split into."""
    was, now = ("".join(as_text(b.get("text")) for b in p.form["content"]) for p in (old, new))
    return leaf if was == now else leaf._replace(old=was, new=now)
