"""The view model of one exchange: its offending block, beside the response that it answers.

`show`, the viewer and the exports all render this model, so they cannot disagree.
"""

from dataclasses import replace
from functools import cached_property

from turnguard.base.process import collector_paused
from turnguard.base.record import CallRecord, Record, shown_findings
from turnguard.base.words import SHORT_ID
from turnguard.explain.causes import causes, narrowed
from turnguard.explain.faults import (
    REJECTED,
    faults_of,
    has_reply,
    leading_fault,
    most_severe,
    path_of,
)
from turnguard.explain.history import History, headline
from turnguard.explain.items import (
    RESPONSE,
    Item,
    history_items,
    lacks_results,
    mark,
    missing_result,
    response_items,
)
from turnguard.explain.origin import Origin, Origins
from turnguard.explain.pairing import Pairing, answering_rounds, mark_pending, mark_unresolved
from turnguard.explain.place import Pane, items_at
from turnguard.explain.repairs import Repairs, repairs_of
from turnguard.explain.words import no_content, outcome, request_size, stop_summary
from turnguard.store.contents import NOT_STORED
from turnguard.store.issues import cache_fault, failure_fault, finding_fault
from turnguard.store.reader import Incident, Reader
from turnguard_rules.history.change import Change
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Message
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Json, Object, as_object

UNREADABLE = "Its body could not be read as JSON, so none of it was kept."
NOT_KEPT = "Only the bodies of single Messages requests are kept."
PRIOR = "The response before it"


def as_document(reader: Reader, record: Record) -> Object:
    """Returns what `show --json` prints: the record with each fault's origin, and both bodies."""
    history = History(reader)
    return {**Origins(history, record).annotated(), **(history.bodies(record["id"]) or NOT_STORED)}


class ExchangeView:
    def __init__(self, reader: Reader, record: Record, choice: int | None = None) -> None:
        """`choice` is the index in `faults` of the fault to show first."""
        self._reader, self._history = reader, History(reader)
        self.record = record
        self.faults = faults_of(record)
        is_chosen = choice is not None and choice < len(self.faults)
        self.fault = self.faults[choice or 0] if is_chosen else leading_fault(record)
        self.others = [fault for fault in self.faults if fault != self.fault]
        # If the fault has no path, a warning or a note may still point at the right place.
        self.focus = path_of(self.fault) or path_of(most_severe(shown_findings(record)))
        self.is_about_response = self.focus[:1] == RESPONSE
        self.prior = reader.get(record["parent"]) if record["parent"] else None
        with collector_paused():
            self.bodies = self._history.bodies(record["id"])
            self._body: Json = self.bodies and self.bodies["request"]["body"]
            self._request = Conversation(as_object(self._body), None, Digest())

        round, prefill = self._round()
        answering = answering_rounds(self._request.rounds, self.prior) if self.prior else []
        answers_prior = round in answering
        rounds = answering if answers_prior else [round]
        messages = [message for each in rounds for message in each.messages]
        echoed = self._items([m for m in messages if m.role == "assistant"])
        sent = self._items([m for m in messages if m.role != "assistant"] + prefill)
        self.prior_pane = self._build_prior_pane(answers_prior, echoed)
        self.response_pane = self._build_response_pane()
        sent += self._pair(rounds[-1], sent)
        if self.prior_pane.source:
            # The rest of the assistant's turn would only repeat the response shown beside it.
            blamed = [item for item in echoed if item.findings or item.is_at(self.focus)]
            sent = sorted(blamed + sent, key=lambda item: item.path[1])
        self.request_pane = self._build_request_pane(sent)

    @property
    def panes(self) -> list[Pane]:
        return [
            pane
            for pane in (self.prior_pane, self.request_pane, self.response_pane)
            if pane.items or pane.note
        ]

    @cached_property
    def incident(self) -> Incident | None:
        id = self.fault["incident"] if self.fault else self.record["incident"]
        return self._reader.incident(id) if id else None

    @property
    def issue(self) -> str | None:
        """Returns the id of the issue that the shown fault belongs to."""
        if self.fault and self.fault["rule"] != REJECTED:
            found = finding_fault(self.record, self.fault)
        else:
            found = failure_fault(self.record) or cache_fault(self.record)
        return found.issue if found else None

    @cached_property
    def origin(self) -> Origin | None:
        """Returns the fault's origin, unless that is this request and it continues no other."""
        if self.fault is None:
            return None
        found = Origins(self._history, self.record).of(self.fault)
        is_alone = not (self.record["parent"] or self.changes)
        return None if found and found.record["id"] == self.record["id"] and is_alone else found

    @property
    def origin_changes(self) -> list[Change]:
        """Returns the edit in an earlier request that caused the fault, if there is any."""
        origin = self.origin
        if origin is None or origin.record["id"] == self.record["id"]:
            return []
        return origin.changes[:1] if origin.summary == headline(origin.changes) else []

    @property
    def origin_sentence(self) -> str:
        if (origin := self.origin) is None:
            return ""
        id, caller = origin.record["id"], origin.caller
        is_here = id == self.record["id"]
        who = "this request" if is_here else f"request {origin.number:,} ({id[:SHORT_ID]})"
        if origin.record["conversation"] != self.record["conversation"]:
            who += " before the summary"
        what = ", with the edit below" if self.origin_changes else f": {origin.summary}"
        call = f" The call came from response {caller['id'][:SHORT_ID]}." if caller else ""
        return f"It began in {who}{what}.{call}"

    @cached_property
    def changes(self) -> list[Change]:
        """Returns the changes since the prior request, with the fault's likely causes first."""
        changes = self._history.compare(self.record).changes
        text = self.fault["message"] if self.fault else ""
        blamed = [narrowed(change, text) for change in self._causes]
        return blamed + [change for change in changes if change not in self._causes]

    @property
    def blamed_changes(self) -> list[Change]:
        """Returns the changes that broke the tools or the setting that the fault points at."""
        return [c for c in self._causes if c.field != "messages" and (c.field,) == self.focus[:1]]

    @cached_property
    def _causes(self) -> list[Change]:
        if not (self.fault and (path := path_of(self.fault))):
            return []
        changes = self._history.compare(self.record).changes
        return causes(changes, self.fault, path, self.fault["message"])

    @cached_property
    def repairs(self) -> Repairs:
        return repairs_of(self._history, self.record)

    @property
    def open_calls(self) -> list[CallRecord]:
        """Returns the server calls that were open when the request was sent."""
        if self.prior:
            return self.prior["open_calls"]
        waiting = self._request.waiting
        return [CallRecord(id=c.id, name=c.name, type=c.type, caller="") for c in waiting]

    def _round(self) -> tuple[Round, list[Message]]:
        """Returns the round to show, and the messages of any prefill that follows it."""
        *earlier, round = rounds = self._request.rounds
        prefill = round.messages if earlier and not (round.user_messages or self.prior) else []
        if self.focus[:1] == ("messages",) and isinstance(index := (*self.focus, "")[1], int):
            round = next(r for r in reversed(rounds) if r.start <= index)
        if prefill and round in rounds[-2:]:
            return earlier[-1], list(prefill)
        return round, []

    def _items(self, messages: list[Message]) -> list[Item]:
        id = self.record["id"]
        items = [item for m in messages for item in history_items(id, [m.data], m.index)]
        mark(items, self.faults)
        return items

    def _pair(self, round: Round, sent: list[Item]) -> list[Item]:
        """Pairs calls with results, and returns a placeholder for each missing result."""
        asked, answered = self.prior_pane.items, self.response_pane.items
        # A server call's result can come many turns later.
        later = [
            Item.of(self.record["id"], block.path, message.role, block.data)
            for message in self._request.messages[round.end :]
            for block in message.blocks
            if block.is_server_result
        ]
        Pairing().read([*asked, *sent, *later, *answered])
        if self.bodies is None:
            return []
        mark_unresolved(asked, is_followed=bool(round.user_messages))
        mark_pending(answered)
        if has_reply(self.record):
            mark_pending(item for item in asked if item.state == "open")
        if not (sent and lacks_results(self.record)):
            return []
        return [missing_result(call, sent[-1]) for call in asked if call.state == "unanswered"]

    def _build_prior_pane(self, answers_prior: bool, echoed: list[Item]) -> Pane:
        if self.prior and answers_prior:
            ending = self._reader.endings([self.prior["id"]], 0).get(self.prior["id"])
            items = response_items(self.prior, ending and ending.response)
            note = "" if ending else no_content(self.prior)
            return Pane(PRIOR, items, (), stop_summary(self.prior), self.prior["id"], note)
        if echoed:
            return Pane("The assistant's turn, as the request has it", echoed, self.focus)
        if self.record["parent"] and self.prior is None:
            return Pane(PRIOR, note="It has been pruned, or is not stored yet.")
        is_lost = self.record["link"] in ("none", "probable") and self._request.is_thread
        return Pane(PRIOR, note=f"Not found: {self.record['link_reason']}." if is_lost else "")

    def _build_request_pane(self, items: list[Item]) -> Pane:
        pane = Pane("This request", items, self.focus, request_size(self._request))
        if self._body is None:
            note = UNREADABLE if self.bodies else no_content(self.record)
            return replace(pane, note=note if self.record["link"] else NOT_KEPT)
        if not self._request.messages:
            whole = Item.of(self.record["id"], ("body",), "", self._body)
            mark([whole], self.faults)
            return replace(pane, items=[whole], note="It holds no list of messages.")
        if self.focus[:1] != ("messages",) and not self.is_about_response:
            field = items_at(self.record["id"], self.focus, self._body)
            mark(field, self.faults)
            items = field + items
        note = "" if items else "It ends with the assistant's turn, and adds nothing."
        return replace(pane, items=items, note=note)

    def _build_response_pane(self) -> Pane:
        items = response_items(self.record, self.bodies and self.bodies["response"]["body"])
        mark(items, self.faults)
        remark = " · ".join(filter(None, [outcome(self.record), stop_summary(self.record)]))
        is_from_proxy = self.record["outcome"] in ("blocked", "no_answer")
        title = "turnguard's answer" if is_from_proxy else "The API's answer"
        return Pane(title, items, self.focus, remark)
