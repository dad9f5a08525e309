"""Wording that the terminal, the viewer and the exports share."""

import re

from turnguard.base.record import (
    CacheMissRecord,
    EditRecord,
    FindingRecord,
    Outcome,
    Record,
    is_outage,
)
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.items import State
from turnguard.pipeline.custom.pages import KNOWN_RULES
from turnguard_rules.history.cache_losses import how_paid
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.wire.endpoints import other_api

_WHY_NO_CONTENT = {
    "pruned": "Its content is gone: it was pruned to keep the store under max_size.",
    "dropped": "Its content is gone: it was dropped while recording was behind.",
}
NOT_CHECKED = "not checked"
CHANGED = "Changed since the prior turn"
REPAIRED = "Repaired in the copy that was forwarded"

STATES: dict[State, str] = {
    "unanswered": "never answered",
    "waiting": "no result yet",
    "open": "still open",
    "paused": "open at this point",
    "left_out": "the rest was left out",
    "missing": "missing",
}

# Each outcome has a badge and a headline.
_OUTCOMES: dict[Outcome, tuple[str, str]] = {
    "answered": ("{status}", "The API answered {status}"),
    "refused": ("{status}", "The API refused the request with {status}"),
    "blocked": ("blocked", "turnguard blocked the request"),
    "no_answer": ("no answer", "No answer came from the upstream"),
    "stream_error": ("stream error", "The API sent an error inside the stream"),
    "broke_off": ("broke off", "The response broke off"),
    "client_left": ("client left", "The client left before the response ended"),
}

# These statuses do not mean that anything is wrong with the request.
_OUTAGES = {
    429: "The API is limiting the rate of requests (429)",
    529: "The API is overloaded (529)",
}

_SOURCES = {
    "client": "The client, which sent the request this way.",
    "upstream": "The upstream, which is the API or a gateway behind turnguard.",
    "model": "The model. The traffic is legal, but gets nowhere.",
}

_VERDICTS = {
    "confirmed": "The API refused the request, as turnguard expected.",
    "contradicted": "The API accepted a request that turnguard calls an error.",
    "unexplained": "No rule explains this rejection.",
}


def outcome(record: Record) -> str:
    """Returns the outcome's badge, which is the HTTP status if the API gave a complete answer."""
    return _OUTCOMES[record["outcome"]][0].format(status=record["status"])


def what_happened(record: Record) -> str:
    if _is_unavailable(record):
        return _OUTAGES.get(record["status"] or 0, f"The upstream failed with {record['status']}")
    return _OUTCOMES[record["outcome"]][1].format(status=record["status"])


def failure_kind(record: Record) -> str:
    """Returns one word for a failure that no rule explains."""
    if _is_unavailable(record) or record["outcome"] == "no_answer":
        return "outage"
    return "rejected" if record["rejection"] or record["outcome"] == "refused" else "failed"


def _is_unavailable(record: Record) -> bool:
    """Returns whether the API was down. A 500 can also be the answer to a bad request."""
    rejection = record["rejection"]
    is_about_request = rejection is not None and rejection["kind"] == "request"
    return record["outcome"] == "refused" and is_outage(record) and not is_about_request


def source(name: str) -> str:
    return _SOURCES.get(name, name)


def handling(record: Record) -> str:
    """Returns a label if the request was repaired or not checked, or else an empty string."""
    if not record["link"] and other_api(record["method"], record["path"]):
        return NOT_CHECKED
    return "repaired" if record["action"] == "repaired" else ""


def checked_against(record: Record) -> str:
    """Says what the request was checked against."""
    if record["link"]:
        return f"link {record['link']}: {record['link_reason']}"
    is_batch = record["path"].partition("?")[0].endswith("/batches")
    return "a batch: each of its requests is checked alone" if is_batch else NOT_CHECKED


def verdict_sentence(record: Record) -> str | None:
    rejection = record["rejection"]
    if record["verdict"] == "unexplained" and rejection and rejection["kind"] != "unknown":
        # No rule predicted the rejection, but its cause and its fix are shown just above.
        return None
    return _VERDICTS.get(record["verdict"] or "")


def title(record: Record, fault: FindingRecord | None) -> str:
    subject = f"{fault['rule']} in exchange" if fault else "Exchange"
    return f"{subject} {record['id'][:SHORT_ID]}"


def stop_summary(record: Record) -> str:
    reason = record["stop_reason"] and f"stopped with {record['stop_reason']}"
    return " · ".join(filter(None, [reason, reason and record["container"]]))


def request_size(request: Conversation) -> str:
    size = counted(len(request.messages), "message") if request.messages else ""
    return f"{size} on a thread" if size and request.is_thread else size


def repair(edit: EditRecord) -> str:
    return f"{edit['path']}: {edit['summary']} ({edit['rule']}, {edit['safety']})"


def cache_miss(miss: CacheMissRecord) -> str:
    paid = how_paid(miss["cause"])
    return f"{counted(miss['tokens'], 'token')} {paid}{cache_miss_cause(miss)}"


def cache_miss_cause(miss: CacheMissRecord) -> str:
    place = "" if f" {miss['path']} " in miss["summary"] else f", at {miss['path']}"
    return f"{place}: {miss['summary']}"


def facts(record: Record) -> list[tuple[str, str]]:
    """Returns the names and values that a bug report should give about the client and the call."""
    usage = (record["usage"] or {}).items()
    known = {
        "exchange": record["id"],
        "time": record["time"],
        "request": f"{record['method']} {record['path']}",
        "model": record["model"],
        "tag": record["tag"],
        "release": record["release"],
        "client": record["sdk"],
        "API version": record["api_version"],
        "betas": ", ".join(record["betas"]),
        "tool versions": ", ".join(record["tool_versions"]),
        "checks": checked_against(record),
        "action": record["action"],
        "outcome": record["outcome"].replace("_", " "),
        "status": record["status"],
        "verdict": record["verdict"],
        "stop reason": record["stop_reason"],
        "container": record["container"],
        "request id": record["request_id"],
        "usage": ", ".join(f"{name} {n:,}" for name, n in usage if n and isinstance(n, int)),
        "duration": f"{record['timings']['total_ms']:,.0f} ms",
    }
    return [(name, str(value)) for name, value in known.items() if value]


def why_it_matters(rule: str) -> str:
    """Returns that section of the rule's page as Markdown, or nothing for an unknown rule."""
    page = KNOWN_RULES[rule].page if rule in KNOWN_RULES else ""
    section = re.search(r"^## Why it matters\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    return section[1].strip() if section else ""


def no_content_label(record: Record) -> str:
    """Returns a short form of `no_content`, for a badge."""
    return f"content {record.get('contents_lost', 'not stored')}"


def no_content(record: Record) -> str:
    return _WHY_NO_CONTENT.get(record.get("contents_lost", ""), "Its content was not stored.")
