"""Finds a fault's origin: the first request that had the fault, and what that request changed."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from turnguard.base.record import FindingRecord, Record
from turnguard.explain.causes import causes, mentions, narrowed
from turnguard.explain.faults import REJECTED, faults_of, path_of
from turnguard.explain.history import History, headline
from turnguard_rules.history.alignment import PathMapper
from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.model.finding import Source
from turnguard_rules.model.message import Block, Message, read_blocks
from turnguard_rules.model.paths import Path, parse_path, value_at
from turnguard_rules.model.shape import Object, as_list
from turnguard_rules.model.vocabulary import THINKING

Predicate = Callable[[Record], bool]


@dataclass(frozen=True, slots=True)
class Origin:
    record: Record
    number: int
    """This is the request's position in the conversation, from 1."""
    summary: str
    changes: list[Change]
    """These are the request's changes that could have caused the fault."""
    caller: Record | None
    """This exchange's response made the call that the fault is about."""

    def as_json(self) -> Object:
        caller = self.caller and self.caller["id"]
        return {"exchange": self.record["id"], "summary": self.summary, "call_made_in": caller}


class Origins:
    """Finds the origins of one exchange's faults. An unknown origin is None."""

    def __init__(self, history: History, record: Record) -> None:
        self._history = history
        self._record = record
        self._body = history.request(record) or {}
        self._sources: dict[str, PathMapper] = {}

    def annotated(self) -> Object:
        """Returns the record with an `origin` in each finding and in its rejection."""

        def with_origin(fault: Object, origin: Origin | None) -> Object:
            return fault | {"origin": origin and origin.as_json()}

        record, rejection = self._record, self._record["rejection"]
        return dict(record) | {
            "findings": [with_origin(dict(f), self.of(f)) for f in record["findings"]],
            "rejection": rejection and with_origin(dict(rejection), self.of_rejection()),
        }

    def of(self, finding: FindingRecord) -> Origin | None:
        if finding["rule"] == REJECTED:
            return self.of_rejection()

        def has_fault(record: Record) -> bool:
            alike = (f for f in record["findings"] if f["rule"] == finding["rule"])
            return any(self._is_same_fault(finding, earlier, record) for earlier in alike)

        first = self._first_attempt(_oldest(self._lineage, has_fault), has_fault)
        return self._broken_response(first, finding) or self._origin(first, finding)

    def of_rejection(self) -> Origin | None:
        record, rejection = self._record, self._record["rejection"]
        if rejection is None:
            return None
        path = parse_path(rejection["path"] or "")
        if (block := self._refused_thinking(path)) and (origin := self._of_signature(block)):
            return origin
        if explaining := [f for f in record["findings"] if f["rule"] == rejection["rule"]]:
            return self.of(min(explaining, key=lambda f: f["path"] != rejection["path"]))
        if not (rejection["path"] and self._body):
            return None

        def has_fault(earlier: Record) -> bool:
            # A request that one model accepts may be refused by another.
            return earlier["model"] == record["model"] and self._source(earlier, path) is not None

        first = self._first_attempt(_oldest(self._lineage, has_fault), has_fault)
        fault = faults_of(record)[-1]
        if fault["source"] == Source.UPSTREAM:
            return self._broken_response(first, fault)
        return self._origin(first, fault)

    def _broken_response(self, first: Record, fault: FindingRecord) -> Origin | None:
        """Returns the response that `first` sent back, if the upstream's fault began there."""
        if fault["source"] != Source.UPSTREAM or path_of(fault)[:1] != ("messages",):
            return None
        before = self._history.continued(first)
        if before is None or not any(f["source"] == Source.UPSTREAM for f in before["findings"]):
            return None
        return self._in_response_to(before)

    def _in_response_to(self, record: Record) -> Origin:
        summary = "it came with the response, which the client sent back as it was"
        return Origin(record, self._history.number(record), summary, [], None)

    def _is_same_fault(self, finding: FindingRecord, earlier: FindingRecord, of: Record) -> bool:
        path, was_at = parse_path(finding["path"]), parse_path(earlier["path"])
        if finding["incident"] == earlier["incident"]:
            # An incident with no subject is identified by its path, and a sliding window may have
            # moved another block to that path. That cannot happen in these cases.
            has_subject = path != was_at or mentions(earlier["message"], self._block(path).id)
            has_no_block = path == ("messages",) or path[0] == "response"
            if has_subject or has_no_block or not (self._body and self._history.request(of)):
                return True
        return path[0] != "response" and self._source(of, path) == was_at

    def _refused_thinking(self, path: Path) -> Block | None:
        text = self._record["api_error"] or ""
        if "signature" not in text:
            return None
        if (block := self._block(path)).type in THINKING:
            return block
        messages = (Message(*each) for each in enumerate(as_list(self._body.get("messages"))))
        signed = [block for message in messages for block in message.blocks if block.signature]
        return signed[-1] if signed and "thinking" in text else None

    def _of_signature(self, block: Block) -> Origin | None:
        """Finds the edit that invalidated a signature, which covers everything before its block."""
        history, lineage = self._history, self._lineage
        echo = _oldest(lineage, lambda record: self._source(record, block.path) is not None)
        signer = history.continued(echo)
        sent = read_blocks((), history.response(signer).get("content")) if signer else []
        if signer is None or all(b.signature != block.signature for b in sent):
            return None

        def invalidates(record: Record) -> bool:
            changes = history.changes(signer, record, echoes=True)
            # Thinking may be dropped from the front, and some clients always do.
            return any(
                c.edits_prompt and (c.part, c.op) != (ChangedPart.THINKING, "removed")
                for c in changes
            )

        if not invalidates(self._record):
            rejection = self._record["rejection"]
            is_upstreams = rejection is not None and rejection["source"] == Source.UPSTREAM
            return self._in_response_to(signer) if is_upstreams else None
        first = _oldest(lineage[: lineage.index(echo) + 1], invalidates)
        if not (edits := history.edits(first)):
            return None
        first = self._first_attempt(first, lambda record: edits[0] in history.edits(record))
        edits = history.edits(first)
        return Origin(first, history.number(first), headline(edits), edits, None)

    @cached_property
    def _lineage(self) -> list[Record]:
        return list(self._history.lineage(self._record))

    def _first_attempt(self, record: Record, has_fault: Predicate) -> Record:
        """Returns the earliest attempt with the fault. Retries of a request share its parent."""
        return next(filter(has_fault, self._history.siblings(record)), record)

    def _source(self, earlier: Record, path: Path) -> Path | None:
        if not (self._body and (before := self._history.request(earlier))):
            return None
        return self._sources.setdefault(earlier["id"], PathMapper(before, self._body)).of(path)

    def _block(self, path: Path) -> Block:
        is_in_block = path[:1] == ("messages",) and len(path) > 3
        return Block.read(path[:4], value_at(self._body, path[:4]) if is_in_block else None)

    def _origin(self, first: Record, fault: FindingRecord) -> Origin | None:
        compared = self._history.compare(first)
        # The prior request has been pruned, and may have had the fault too.
        if first["parent"] and compared.against is None:
            return None
        path = parse_path(fault["path"])
        text = f"{fault['message']} {self._block(path).id}"
        if fault["rule"] == REJECTED:
            text += f" {self._record['api_error']}"
        blamed = causes(compared.changes, fault, self._source(first, path) or path, text)
        blamed = [narrowed(change, text) for change in blamed]
        summary = headline(blamed) if blamed else _summary_without_cause(path, compared.changes)
        callers = (r for r in self._lineage if any(mentions(text, c["id"]) for c in r["calls"]))
        number = self._history.number(first)
        return Origin(first, number, compared.note or summary, blamed, next(callers, None))


def _summary_without_cause(path: Path, changes: list[Change]) -> str:
    if path[0] == "response":
        return "it came with the response"
    if path[0] != "messages":
        return "none of its changes touches this" if changes else headline([])
    if any(change.field == "messages" and change.edits_prompt for change in changes):
        return "it came with the new turn"
    return "it came with the new turn; no earlier message was changed"


def _oldest(lineage: list[Record], holds: Predicate) -> Record:
    """Returns the oldest consecutive ancestor for which `holds` is true.

    The search doubles its step, because most runs are short and each test reads a body.
    """
    end = 1
    while end < len(lineage) and holds(lineage[end]):
        end *= 2
    bounds = end // 2 + 1, min(end, len(lineage))
    return lineage[bisect_left(lineage, True, *bounds, key=lambda record: not holds(record)) - 1]
