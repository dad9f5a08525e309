"""The output of `turnguard show`: one exchange at its offending block, in a screen or two."""

from collections.abc import Mapping

from turnguard.base.record import FindingRecord, Record
from turnguard.base.words import SHORT_ID
from turnguard.explain import words
from turnguard.explain.exchange_view import ExchangeView
from turnguard.explain.faults import REJECTED
from turnguard.explain.usage import Usage
from turnguard.render.terminal.diff import print_changes
from turnguard.render.terminal.excerpt import print_pane
from turnguard.render.terminal.feed import (
    MAX_FINDINGS,
    print_answer,
    print_finding,
    print_rejection,
    print_summary,
)
from turnguard.render.terminal.screen import Screen

MAX_LISTED = 5
MAX_CHANGES = 3


def print_exchange_view(screen: Screen, view: ExchangeView, remarks: Mapping[str, str]) -> None:
    """`remarks` is keyed by incident id."""
    record = view.record
    print_summary(screen, record)
    facts = [words.checked_against(record), record["request_id"]]
    screen.line((" · ".join(filter(None, facts)), "dim"))

    _print_lead(screen, view, remarks)
    as_json = f"show --json {record['id'][:SHORT_ID]}"
    if others := view.others:
        screen.heading("Also found")
        for fault in others[: MAX_FINDINGS - 1]:
            _print_fault(screen, record, fault, remarks)
        screen.more(len(others) - MAX_FINDINGS + 1, as_json)
    if record["edits"]:
        screen.heading(words.REPAIRED)
        for edit in record["edits"][:MAX_LISTED]:
            screen.line(words.repair(edit), indent=2)
        screen.more(len(record["edits"]) - MAX_LISTED, as_json)

    for pane in view.panes:
        screen.heading(pane.title, " · ".join(filter(None, [pane.source[:SHORT_ID], pane.remark])))
        if pane.note:
            screen.line((pane.note, "dim"), indent=2)
        print_pane(screen, pane)
    if calls := view.open_calls:
        screen.heading("Open server calls")
        for call in calls[:MAX_LISTED]:
            screen.row(f"{call['name']} {call['id']}", indent=4)
    if view.changes:
        screen.heading(words.CHANGED)
        print_changes(screen, view.changes, MAX_CHANGES)


def print_usage(screen: Screen, own: Usage, conversation: Usage) -> None:
    if not conversation.tokens:
        return
    screen.heading("Tokens and cost", "estimated at list prices")
    if own.tokens:
        screen.line(f"This exchange: {own.sentence}", indent=2)
    if conversation != own:
        screen.line(f"Its conversation: {conversation.sentence}", indent=2)
    if why := conversation.why_unpriced:
        screen.line((why, "dim"), indent=2)


def _print_lead(screen: Screen, view: ExchangeView, remarks: Mapping[str, str]) -> None:
    record = view.record
    remark = "" if view.fault else remarks.get(record["incident"] or "", "")
    is_clean = record["link"] and not view.faults
    screen.heading(words.what_happened(record), remark or ("no findings" if is_clean else ""))
    if view.fault:
        _print_fault(screen, record, view.fault, remarks)
    if view.origin:
        screen.line(("origin: ", "magenta"), view.origin_sentence, indent=4)
        print_changes(screen, view.origin_changes, MAX_CHANGES)
    print_answer(screen, record)
    if record["cache_miss"]:
        screen.line(("cache miss: ", "yellow"), words.cache_miss(record["cache_miss"]), indent=2)


def _print_fault(
    screen: Screen, record: Record, fault: FindingRecord, remarks: Mapping[str, str]
) -> None:
    remark = remarks.get(fault["incident"], "")
    if fault["rule"] != REJECTED:
        return print_finding(screen, fault, remark)
    return print_rejection(screen, record, words.failure_kind(record), remark)
