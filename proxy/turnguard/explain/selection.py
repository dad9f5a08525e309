"""Chooses which exchanges of a conversation go into an export."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, takewhile

import orjson

from turnguard.base.record import Record, is_flagged
from turnguard.explain.faults import leading_fault
from turnguard.explain.history import History
from turnguard.explain.origin import Origins
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.shape import as_object

# Every request repeats its history, so a whole conversation grows with the square of its length.
# Bug trackers take attachments of 10 to 25 MB.
MAX_BYTES = 8_000_000


@dataclass(frozen=True, slots=True)
class Selection:
    record: Record
    ids: list[str]
    """The oldest exchange comes first."""
    total: int
    is_cut: bool = False
    """This is True if a server call, container or thread began earlier than the export reaches."""

    @property
    def note(self) -> str:
        if len(self.ids) == self.total:
            return ""
        which = "those that reproduce what was found"
        if self.is_cut:
            which = "those nearest to what was found, which may be too few to reproduce it"
        return (
            f"This holds {len(self.ids):,} of the conversation's {self.total:,} exchanges: "
            f"{which}. All of them would be too large for a bug report; "
            "`turnguard export --whole` gives them."
        )


def select(reader: Reader, record: Record, whole: bool = False) -> Selection:
    ids = reader.ids(Filter(conversation=record["conversation"]))
    # Start with the newest requests, which are the largest and so reach the limit soonest.
    if whole or len(_fitting(reader, ids[::-1])) == len(ids):
        return Selection(record, ids, len(ids))
    flagged = Filter(flagged=True, conversation=record["conversation"])
    subject = record if is_flagged(record) else next(iter(reader.newest(flagged, 1)), record)
    fault = leading_fault(subject)
    origin = fault and Origins(History(reader), subject).of(fault)
    ends = [record, subject, *([origin.record] if origin else [])]
    needed = {id for end in ends for id in (end["id"], end["parent"])}
    dependencies = list(
        dict.fromkeys(id for end in ends[::-1] for id in _dependencies(reader, end))
    )
    needed.update(_fitting(reader, dependencies))
    is_cut = not needed.issuperset(dependencies)
    return Selection(record, [id for id in ids if id in needed], len(ids), is_cut)


def with_history(reader: Reader, record: Record) -> list[str]:
    """Returns the ids of the exchanges needed to check this exchange again, followed by its own."""
    return [*_fitting(reader, list(_dependencies(reader, record)))[::-1], record["id"]]


def _dependencies(reader: Reader, record: Record) -> Iterator[str]:
    """Yields the ids of the parent and of the ancestors that it depends on, newest first."""
    step = reader.get(record["parent"] or "")
    while step:
        yield step["id"]
        parent = reader.get(step["parent"] or "")
        step = parent if parent and _depends_on_parent(reader, step, parent) else None


def _depends_on_parent(reader: Reader, record: Record, parent: Record) -> bool:
    """Returns whether the facts about a response depend on the response before it."""
    still_open = {call["id"] for call in record["open_calls"]}
    if any(call["id"] in still_open for call in parent["open_calls"]):
        return True
    if (ending := reader.endings([record["id"]], 0).get(record["id"])) is None:
        return False
    # A thread's requests hold no history, and a response may leave its container out.
    is_thread = continued_thread(as_object(ending.envelope)) is not None
    return is_thread or bool(
        parent["container"] and not as_object(ending.response).get("container")
    )


def _fitting(reader: Reader, ids: list[str]) -> list[str]:
    """Returns the longest prefix of `ids` that fits in a bug report."""
    sizes = accumulate(len(orjson.dumps(bodies)) for bodies in reader.each_bodies(ids))
    return ids[: sum(1 for _ in takewhile(lambda size: size <= MAX_BYTES, sizes))]
