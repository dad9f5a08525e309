"""Compares each stored request of a conversation with the request that it continues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice, takewhile

from turnguard.base.record import Record
from turnguard.base.words import counted
from turnguard.explain.causes import causes, mentions
from turnguard.explain.compaction import as_summarised, last_before_summary
from turnguard.explain.faults import has_reply, leading_fault, path_of
from turnguard.explain.pairing import is_echo, rounds_of
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard_rules.history.change import Change
from turnguard_rules.history.diff import diff
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.message import read_blocks
from turnguard_rules.model.shape import Object, as_list, as_object

# This is more than a binary search reads. The bodies share their messages, so each is small.
MAX_BODIES = 64


@dataclass(frozen=True, slots=True)
class Comparison:
    against: Record | None
    changes: list[Change] = field(default_factory=list)
    note: str = ""
    """This says why nothing could be compared."""

    def as_json(self) -> Object:
        against = self.against and self.against["id"]
        return {"against": against, "changes": [change.as_json() for change in self.changes]}


class _Conversation:
    def __init__(self, records: list[Record]) -> None:
        self.records = records
        self.numbers = {record["id"]: number for number, record in enumerate(records, 1)}
        self.children = defaultdict[str | None, list[Record]](list)
        for record in records:
            self.children[record["parent"]].append(record)


class History:
    """A cache of records, bodies and diffs. Make a new History for each page or command."""

    def __init__(self, reader: Reader, known: Iterable[Record] = ()) -> None:
        self._reader = reader
        self.bodies = lru_cache(MAX_BODIES)(reader.cached_bodies())
        self._record = cache(reader.get)
        self._conversations: dict[str, _Conversation] = {}
        self._known = {record["id"]: record for record in known}
        self._changes: dict[tuple[str, str, bool], list[Change]] = {}

    def compare(self, record: Record, against: Record | None = None) -> Comparison:
        """Compares with `against`, or else with the prior request. A fault's causes come first."""
        continued = self.continued(record)
        if (against := against or continued) is None:
            return Comparison(None, note=_why_no_prior(record))
        if self.request(record) is None or self.request(against) is None:
            return Comparison(against, note="the content of one of the two was not stored")
        changes = self.changes(against, record, echoes=against == continued)
        if against == continued and against["conversation"] != record["conversation"]:
            changes = list(map(as_summarised, changes))
        if (fault := leading_fault(record)) and (path := path_of(fault)):
            blamed = causes(changes, fault, path, fault["message"])
            changes = blamed + [change for change in changes if change not in blamed]
        return Comparison(against, changes)

    def edits(self, record: Record) -> list[Change]:
        """Returns the request's changes to the messages, system prompt and tools sent before."""
        return [change for change in self.compare(record).changes if change.edits_prompt]

    def changes(self, earlier: Record, later: Record, echoes: bool) -> list[Change]:
        """Returns the diff. With `echoes`, `later` should contain the response to `earlier`."""
        key = earlier["id"], later["id"], echoes
        if key not in self._changes:
            before, after = self.request(earlier), self.request(later)
            if before is None or after is None:
                return []
            if continued_thread(before) not in (None, continued_thread(after)):
                before = self._with_thread(earlier, after)
            response = self.response(earlier) if echoes else None
            if response and later["link"] == "none":
                after, response = _as_follow_up(after, response)
            self._changes[key] = diff(before, after, response)
        return self._changes[key]

    def continued(self, record: Record) -> Record | None:
        if parent := record["parent"]:
            return self._omitted_response(record) or self._known.get(parent) or self._record(parent)
        if record["link"] == "none":
            # The request's last turn is unknown, but an older turn placed it in this conversation.
            records, place = self._conversation(record).records, self.number(record) - 1
            earlier = (records[n] for n in reversed(range(place)))
            if answered := next(filter(has_reply, earlier), None):
                return answered
        last = record["link"] and last_before_summary(
            self._reader, record, self.request(record) or {}
        )
        return self._record(last) if last else None

    def lineage(self, record: Record) -> Iterator[Record]:
        """Yields the record and its ancestors, newest first."""
        step: Record | None = record
        while step:
            self._conversation(step)
            yield step
            step = self.continued(step)

    def number(self, record: Record) -> int:
        """Returns the exchange's position in its conversation, from 1."""
        return self._conversation(record).numbers.get(record["id"], 1)

    def siblings(self, record: Record) -> list[Record]:
        """Returns the earlier exchanges with the same parent, oldest first."""
        children = self._conversation(record).children[record["parent"]]
        return list(takewhile(lambda child: child["id"] != record["id"], children))

    def request(self, record: Record) -> Object | None:
        bodies = self.bodies(record["id"])
        return as_object(bodies["request"]["body"]) or None if bodies else None

    def response(self, record: Record) -> Object:
        bodies = self.bodies(record["id"])
        return as_object(bodies["response"]["body"]) if bodies else {}

    def _conversation(self, record: Record) -> _Conversation:
        if (name := record["conversation"]) not in self._conversations:
            records = list(self._reader.every(Filter(conversation=name)))
            self._conversations[name] = _Conversation(records)
            self._known |= {each["id"]: each for each in records}
        return self._conversations[name]

    def _omitted_response(self, record: Record) -> Record | None:
        """Finds the response that the request left out of its history, yet sent results for."""
        orphans = [f["message"] for f in record["findings"] if f["rule"] == "tool-result-orphan"]
        for sibling in self.siblings(record) if orphans else ():
            if any(mentions(text, call["id"]) for call in sibling["calls"] for text in orphans):
                return sibling
        return None

    def _with_thread(self, record: Record, after: Object) -> Object:
        """Returns the request with the parts of its server-side thread that `after` sends again."""
        body = dict(self.request(record) or {})
        for name in filter(after.get, ("tools", "system")):
            body[name] = next(
                (sent[name] for _, sent in self._thread(record) if sent.get(name)), None
            )
        if continued_thread(after):
            return body
        messages = as_list(body.get("messages"))
        for earlier, sent in islice(self._thread(record), 1, None):
            reply = {"role": "assistant", "content": self.response(earlier).get("content")}
            messages = [*as_list(sent.get("messages")), reply, *messages]
            if continued_thread(sent) is None:
                return body | {"messages": messages, "thread": None}
        return body

    def _thread(self, record: Record) -> Iterator[tuple[Record, Object]]:
        """Yields the thread's stored requests, back to the request that created the thread."""
        for step in self.lineage(record):
            if (sent := self.request(step)) is None:
                return
            yield step, sent
            if continued_thread(sent) is None:
                return


def _as_follow_up(request: Object, response: Object) -> tuple[Object, Object | None]:
    """Returns an unlinked request without its prefill, and the response if the request has it."""
    messages = as_list(request.get("messages"))
    rounds = rounds_of(messages)
    if len(rounds) < 2 or not is_echo(rounds[-2], read_blocks((), response.get("content"))):
        return request, None
    if rounds[-1].user_messages:
        return request, response
    return request | {"messages": messages[: rounds[-1].start]}, response


def headline(changes: list[Change]) -> str:
    more = f", with {counted(len(changes) - 1, 'more change')}" if len(changes) > 1 else ""
    return changes[0].summary + more if changes else "nothing that was sent before was changed"


def _why_no_prior(record: Record) -> str:
    if record["parent"]:
        return "the request that it continues has been pruned, or is not stored yet"
    if record["link"] is None:
        return "only Messages requests are linked"
    if record["link"] == "first":
        return "it opens the conversation"
    return "no earlier request of its conversation was seen"
