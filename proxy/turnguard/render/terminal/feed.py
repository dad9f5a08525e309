"""Prints exchanges: one line for each, with its faults beneath it."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime

from turnguard.base.record import (
    FindingRecord,
    Record,
    has_failed,
    incidents_of,
    shown_findings,
    timestamp,
)
from turnguard.base.words import SHORT_ID
from turnguard.explain.faults import faults_of
from turnguard.explain.words import handling, outcome, verdict_sentence, what_happened
from turnguard.render.terminal.screen import SEVERITY_STYLES, Part, Screen

# One bug can break every turn of a history.
MAX_FINDINGS = 5
MAX_REMEMBERED_INCIDENTS = 10_000

_REJECTIONS = {"request": "rejected", "account": "rejected for the account", "unknown": "rejected"}


def clock(moment: float) -> str:
    """Formats a moment in local time, with the date unless it is today."""
    then = datetime.fromtimestamp(moment).astimezone()
    is_today = then.date() == datetime.now().astimezone().date()
    return then.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M:%S")


def print_summary(screen: Screen, record: Record) -> None:
    subject = record["model"] if record["link"] else None
    calls = ", ".join(dict.fromkeys(call["name"] for call in record["calls"]))
    ending = " ".join(filter(None, [record["stop_reason"], calls and f"({calls})"]))
    ids = f"{record['id'][:SHORT_ID]} in {record['conversation'][:SHORT_ID]}"
    screen.row(
        (f"{clock(timestamp(record))} {ids} ", "dim"),
        (f"[{record['tag']}] " if record["tag"] else "", "cyan"),
        _badge(record),
        (f" {handling(record)}".rstrip(), "bold cyan"),
        f" {subject or record['method'] + ' ' + record['path']}",
        f" → {ending}" if ending else "",
        (" cache miss" if record["cache_miss"] else "", "yellow"),
        (f" {record['timings']['total_ms']:,.0f} ms", "dim"),
    )


def _badge(record: Record) -> Part:
    if record["outcome"] == "blocked":
        return "BLOCKED", "bold white on red"
    if record["outcome"] == "answered":
        return outcome(record), "green"
    return outcome(record), "red" if has_failed(record) else "yellow"


def print_finding(
    screen: Screen, finding: FindingRecord, remark: str = "", indent: int = 2
) -> None:
    print_finding_title(screen, finding, remark, indent)
    screen.line(finding["message"], indent=indent + 2)
    screen.line(("fix: ", "green"), finding["hint"], indent=indent + 2)


def print_finding_title(screen: Screen, finding: FindingRecord, remark: str, indent: int) -> None:
    screen.line(
        (finding["severity"], SEVERITY_STYLES[finding["severity"]]),
        (f" {finding['rule']}", "bold"),
        f" at {finding['path']}",
        (f" ({_fault_of(finding)})", "dim"),
        (f"  {remark}" if remark else "", "magenta"),
        indent=indent,
    )


def _fault_of(finding: FindingRecord) -> str:
    # A note is a difference that healthy traffic has too, so nobody is at fault.
    is_note = finding["severity"] == "note"
    return f"from the {finding['source']}" if is_note else f"the {finding['source']}'s fault"


def print_answer(screen: Screen, record: Record) -> None:
    """Prints the API's error, the failure and the verdict, if the record has them."""
    if record["api_error"]:
        screen.line(("API: ", "bold red"), record["api_error"], indent=2)
    if record["failure"]:
        screen.line(("failure: ", "yellow"), record["failure"], indent=2)
    if sentence := verdict_sentence(record):
        screen.line((f"{record['verdict']}: ", "bold"), sentence, indent=2)


def print_exchange(
    screen: Screen, record: Record, remarks: Mapping[str, str], repeats: Collection[str] = ()
) -> None:
    """`remarks` is keyed by incident id. An incident in `repeats` gets only a title line."""
    print_summary(screen, record)
    own, rejection = record["incident"] or "", record["rejection"]
    if own:
        # Print the failure first, so that a harmless finding is not mistaken for its cause.
        title = _REJECTIONS[rejection["kind"]] if rejection else what_happened(record)
        print_rejection(screen, record, title, remarks.get(own, ""), own in repeats)
        if own not in repeats:
            print_answer(screen, record)
    blamed = rejection and rejection["rule"]
    findings = sorted(shown_findings(record), key=lambda finding: finding["rule"] != blamed)
    for finding in findings[:MAX_FINDINGS]:
        remark = remarks.get(finding["incident"], "")
        if finding["incident"] in repeats:
            print_finding_title(screen, finding, remark, indent=2)
        else:
            print_finding(screen, finding, remark)
    show = f"show {record['id'][:SHORT_ID]}"
    screen.more(len(findings) - MAX_FINDINGS, show)
    for edit in record["edits"][:MAX_FINDINGS]:
        what = f" at {edit['path']}: {edit['summary']}"
        screen.line((f"{edit['safety']} edit", "cyan"), what, indent=2)
    screen.more(len(record["edits"]) - MAX_FINDINGS, show)
    if not own:
        print_answer(screen, record)


def print_rejection(
    screen: Screen, record: Record, title: str, remark: str, is_repeat: bool = False
) -> None:
    """Prints a failure that no finding accounts for, with its cause and fix if they are known."""
    rejection = record["rejection"]
    place = f" at {rejection['path']}" if rejection and rejection["path"] else ""
    is_about_request = rejection and rejection["kind"] == "request"
    whose = f" ({_fault_of(faults_of(record)[-1])})" if is_about_request else ""
    remark = remark and f"  {remark}"
    screen.line((title, "bold red"), place, (whose, "dim"), (remark, "magenta"), indent=2)
    if rejection and not is_repeat:
        screen.line(faults_of(record)[-1]["message"], indent=4)
        screen.line(("fix: ", "green"), rejection["hint"], indent=4)


class Feed:
    """Live output, which explains each incident once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._seen = Counter[str]()

    def add(self, record: Record, excerpt: str = "") -> None:
        """`excerpt` is the text that a search matched in the exchange."""
        if len(self._seen) > MAX_REMEMBERED_INCIDENTS:
            self._seen.clear()
        incidents = incidents_of(record)
        self._seen.update(incidents)
        again = {id: f"again, {self._seen[id]} times now" for id in incidents if self._seen[id] > 1}
        print_exchange(self._screen, record, again, again)
        if excerpt:
            self._screen.row((excerpt, "italic"), indent=2)
