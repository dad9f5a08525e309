"""Builds a conversation's timeline, in which each step shows only what its request added."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnguard.base.process import collector_paused
from turnguard.base.record import Record
from turnguard.explain.faults import has_reply, shown_faults
from turnguard.explain.history import History
from turnguard.explain.items import (
    Item,
    lacks_results,
    mark,
    message_items,
    missing_result,
    response_items,
)
from turnguard.explain.pairing import (
    Pairing,
    answering_rounds,
    client_calls,
    is_client_call,
    is_echo,
    mark_unresolved,
    rounds_of,
)
from turnguard.explain.repairs import repairs_of
from turnguard.explain.steps import Step, group_retries
from turnguard.store.contents import ExchangeTail
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.message import Message
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import as_object

STEPS_PER_PAGE = 40
# A page reads this far ahead, to group retries and to find the results of its last calls.
RECORDS_PER_PAGE = 2000
STEPS_OF_CONTEXT = 2
# How many of a request's last messages to read: first a few, then more if those are not enough.
USUAL_TAIL, MAX_TAIL_LENGTH = 4, 200
WHOLE_HISTORY = 1 << 30


@dataclass(frozen=True, slots=True)
class Page:
    steps: list[Step]
    has_earlier: bool
    next: str | None
    """This is the id of the exchange that starts the next page."""


class Timeline:
    def __init__(self, reader: Reader, conversation: str) -> None:
        self._reader = reader
        self.ids = reader.ids(Filter(conversation=conversation))
        self.positions = {id: position for position, id in enumerate(self.ids)}

    def page_from(self, start: int) -> Page:
        steps = group_retries(self._reader.records(self.ids[start : start + RECORDS_PER_PAGE]))
        shown, ahead = steps[:STEPS_PER_PAGE], steps[STEPS_PER_PAGE:]
        self._fill(shown, ahead, start)
        end = self.positions[shown[-1].record["id"]] + 1 if shown else len(self.ids)
        return Page(shown, start > 0, self.ids[end] if end < len(self.ids) else None)

    def page_at(self, position: int) -> Page:
        is_early = position < STEPS_PER_PAGE
        return self.page_from(0 if is_early else self._back(position + 1, STEPS_OF_CONTEXT + 1))

    def page_before(self, position: int) -> Page:
        return self.page_from(self._back(position, STEPS_PER_PAGE))

    def steps_of(self, ids: Sequence[str]) -> list[Step]:
        """Returns the steps of an export. An export of every exchange has every message too."""
        steps = group_retries(self._reader.records([id for id in ids if id in self.positions]))
        with collector_paused():
            self._fill(steps, [], 0, opening=WHOLE_HISTORY if len(ids) >= len(self.ids) else 0)
        _mark_left_out(steps, self._reader.records(list(self.positions.keys() - set(ids))))
        return steps

    def _back(self, position: int, count: int) -> int:
        earlier = self.ids[max(position - RECORDS_PER_PAGE, 0) : position]
        steps = group_retries(self._reader.records(earlier))[-count:]
        return self.positions[steps[0].tries[0]["id"]] if steps else 0

    def _fill(self, steps: list[Step], ahead: list[Step], start: int, opening: int = 0) -> None:
        records = {step.record["id"]: step.record for step in steps + ahead}
        absent = {step.record["parent"] or "" for step in steps} - records.keys()
        outside = self._reader.records(list(absent))
        records.update((record["id"], record) for record in outside)

        followers = _followers(steps, ahead, records)
        endings = self._endings(steps + followers, records)
        if opening and steps:
            endings |= self._reader.endings([steps[0].record["id"]], opening)
        explained: set[str] = set()
        earlier: list[Step] = []
        for step in steps + followers:
            id, parent = step.record["id"], step.record["parent"]
            if parent in records and not (opening and step is steps[0]):
                step.parent = parent
            _read(step, endings.get(id), records.get(step.parent or ""), earlier)
            earlier.append(step)
            step.sort_findings(explained)
        self._number(steps, start)
        _pair_steps(steps + followers, {r["id"]: self._calls_after(r) for r in outside}, records)
        history = History(self._reader, records.values())
        for step in steps:
            step.edits = history.edits(step.record)
            step.repairs = repairs_of(history, step.record)

    def _calls_after(self, record: Record) -> list[Item]:
        """Returns the calls that a response outside this page made or left open."""
        wanted = {call["id"] for call in record["calls"] + record["open_calls"]}
        found: list[Item] = []
        ancestor: Record | None = record
        while ancestor and wanted:
            if made := wanted & {call["id"] for call in ancestor["calls"]}:
                ending = self._reader.endings([ancestor["id"]], 0).get(ancestor["id"])
                items = response_items(ancestor, ending and ending.response)
                found += (item for item in items if item.block.is_call and item.block.id in made)
                wanted -= made
            ancestor = (
                self._reader.get(ancestor["parent"]) if wanted and ancestor["parent"] else None
            )
        return found

    def _number(self, steps: list[Step], start: int) -> None:
        before = self._reader.records(self.ids[max(start - STEPS_PER_PAGE, 0) : start])
        latest = next((r["id"] for r in reversed(before) if has_reply(r)), None)
        for step in steps:
            position = self.positions[step.tries[0]["id"]]
            step.number = position + 1
            if position != start:
                # An export has left exchanges out.
                latest = None
            if step.parent in self.positions:
                step.parent_number = self.positions[step.parent] + 1
                step.is_fork = latest not in (None, step.parent)
            latest = step.record["id"] if has_reply(step.record) else latest
            start = self.positions[step.record["id"]] + 1

    def _endings(self, steps: list[Step], records: dict[str, Record]) -> dict[str, ExchangeTail]:
        endings = self._reader.endings((step.record["id"] for step in steps), USUAL_TAIL)
        parents = {id: records.get(records[id]["parent"] or "") for id in endings}
        short = [id for id, e in endings.items() if e.skipped and not _reaches_echo(e, parents[id])]
        return endings | self._reader.endings(short, MAX_TAIL_LENGTH)


def _reaches_echo(ending: ExchangeTail, parent: Record | None) -> bool:
    """Returns whether the request's last messages include all of the parent's echoed response."""
    rounds = [round for round in rounds_of(ending.messages) if round.assistant_messages]
    calls = {id for round in rounds for id in round.calls}
    return bool(rounds) and parent is not None and client_calls(parent) <= calls


def _closed_by(record: Record, records: dict[str, Record]) -> set[str]:
    """Returns the ids of the server calls that this response resolved."""
    parent = records.get(record["parent"] or "")
    if parent is None or not has_reply(record):
        return set()
    return {c["id"] for c in parent["open_calls"]} - {c["id"] for c in record["open_calls"]}


def _followers(steps: list[Step], ahead: list[Step], records: dict[str, Record]) -> list[Step]:
    """Returns the steps of later pages that may have results for this page's calls."""
    ids = {step.record["id"] for step in steps}
    left_open = {call["id"] for step in steps for call in step.record["open_calls"]}
    return [
        step
        for step in ahead
        if step.record["parent"] in ids
        or left_open & _closed_by(step.record, records)
        or (step is ahead[0] and step.record["parent"] is None)
    ][:STEPS_PER_PAGE]


def _read(
    step: Step, ending: ExchangeTail | None, parent: Record | None, earlier: list[Step]
) -> None:
    record = step.record
    step.received = response_items(record, ending.response if ending else None)
    if ending is None:
        return
    step.has_content = True
    step.is_thread = continued_thread(as_object(ending.envelope)) is not None
    rounds = rounds_of(ending.messages)
    echo: list[Message] = []
    if parent and not step.is_thread:
        echo = [m for round in answering_rounds(rounds, parent) for m in round.assistant_messages]
    elif not step.is_thread:
        # A request that ends in a prefill has no link, though it resends a reply before that.
        echo, step.parent = _latest_echo(rounds, earlier)
    start, echoed = echo[0].index if echo else 0, {message.index for message in echo}
    step.unseen = 0 if echo else ending.skipped
    for index, message in enumerate(ending.messages[start:], start):
        if index not in echoed:
            step.sent += message_items(record["id"], ending.skipped + index, message)
    mark(step.sent + step.received, shown_faults(record))


def _latest_echo(rounds: Sequence[Round], earlier: list[Step]) -> tuple[list[Message], str | None]:
    """Returns the last assistant turn that an earlier step received, and that exchange's id."""
    for round in reversed(rounds):
        for step in reversed(earlier[-STEPS_PER_PAGE:]):
            if is_echo(round, (item.block for item in step.received)):
                return round.assistant_messages, step.record["id"]
    return [], None


def _mark_left_out(steps: list[Step], left_out: list[Record]) -> None:
    """Marks the calls whose results are outside the export, so that they do not look unanswered."""
    followed = {record["parent"] for record in left_out if not lacks_results(record)}
    continued = [step.record for step in steps if step.record["id"] in followed]
    still_open = {call["id"] for record in continued for call in record["open_calls"]}
    for step in steps:
        for item in step.received:
            is_followed = step.record["id"] in followed or item.block.id in still_open
            if item.block.is_call and not item.results and is_followed:
                item.state = "left_out"


def _pair_steps(
    steps: list[Step], outside: dict[str, list[Item]], records: dict[str, Record]
) -> None:
    """Pairs calls with results. `outside` has the calls of parents that are not among the steps."""
    responses = {step.record["id"]: step.received for step in steps} | outside
    pairing = Pairing()
    for step in steps:
        asked = responses.get(step.parent or "", [])
        pairing.recall(asked)
        pairing.read(step.sent + step.received)
        if step.sent and lacks_results(step.record):
            step.sent += _missing(asked, step.sent)

    followed = {step.parent for step in steps if step.sent}
    # If a request's content was not stored, its results are unknown and are not reported missing.
    unknown = {step.parent for step in steps if not step.has_content}
    closed = {id for step in steps for id in _closed_by(step.record, records)}
    for step in steps:
        id = step.record["id"]
        mark_unresolved(step.sent, is_followed=True)
        mark_unresolved(step.received, is_followed=id in followed)
        still_open = {call["id"] for call in step.record["open_calls"]} - closed
        for call in step.received:
            is_unsure = id in unknown or not step.has_content or call.block.id in closed
            if call.state != "answered" and is_unsure:
                call.state = "open" if call.block.id in still_open else ""


def _missing(asked: list[Item], sent: list[Item]) -> list[Item]:
    given = {item.block.id for item in sent if item.is_result}
    owed = (call for call in asked if is_client_call(call) and call.block.id not in given)
    return [missing_result(call, sent[-1]) for call in owed]
