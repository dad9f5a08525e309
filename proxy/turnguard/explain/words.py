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
from turnguard_rules.history.cache_losses import PAID_UNCACHED
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.wire.other_apis import other_api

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

# For each outcome: a badge, and a headline.
_OUTCOMES: dict[Outcome, tuple[str, str]] = {
    "answered": ("{status}", "The API answered {status}"),
    "refused": ("{status}", "The API refused the request with {status}"),
    "blocked": ("blocked", "turnguard blocked the request"),
    "no_answer": ("no answer", "No answer came from the upstream"),
    "stream_error": ("stream error", "The API sent an error inside the stream"),
    "broke_off": ("broke off", "The response broke off"),
    "client_left": ("client left", "The client left before the response ended"),
}

# Statuses that say nothing against the request.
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
    """A word or two. The status stands only where it is the API's whole answer."""
    return _OUTCOMES[record["outcome"]][0].format(status=record["status"])


def what_happened(record: Record) -> str:
    if _is_unavailable(record):
        return _OUTAGES.get(record["status"] or 0, f"The upstream failed with {record['status']}")
    return _OUTCOMES[record["outcome"]][1].format(status=record["status"])


def failure_kind(record: Record) -> str:
    """One word for a failure that no rule accounts for."""
    if _is_unavailable(record) or record["outcome"] == "no_answer":
        return "outage"
    return "rejected" if record["rejection"] or record["outcome"] == "refused" else "failed"


def _is_unavailable(record: Record) -> bool:
    """A 500 can also be the answer to a bad request, which a rule or the API's words then show."""
    rejection = record["rejection"]
    is_about_request = rejection is not None and rejection["kind"] == "request"
    return record["outcome"] == "refused" and is_outage(record) and not is_about_request


def source(name: str) -> str:
    return _SOURCES.get(name, name)


def handling(record: Record) -> str:
    """What the proxy did with it, where that is not the usual."""
    if not record["link"] and other_api(record["method"], record["path"]):
        return NOT_CHECKED
    return "repaired" if record["action"] == "repaired" else ""


def checking(record: Record) -> str:
    """What it was checked against."""
    if record["link"]:
        return f"link {record['link']}: {record['link_reason']}"
    is_batch = record["path"].partition("?")[0].endswith("/batches")
    return "a batch: each of its requests is checked alone" if is_batch else NOT_CHECKED


def verdict_sentence(record: Record) -> str | None:
    rejection = record["rejection"]
    if record["verdict"] == "unexplained" and rejection and rejection["kind"] != "unknown":
        # No rule predicted it, but its cause and its fix stand right above.
        return None
    return _VERDICTS.get(record["verdict"] or "")


def title(record: Record, fault: FindingRecord | None) -> str:
    subject = f"{fault['rule']} in exchange" if fault else "Exchange"
    return f"{subject} {record['id'][:SHORT_ID]}"


def stopping(record: Record) -> str:
    reason = record["stop_reason"] and f"stopped with {record['stop_reason']}"
    return " · ".join(filter(None, [reason, reason and record["container"]]))


def request_size(request: Conversation) -> str:
    size = counted(len(request.messages), "message") if request.messages else ""
    return f"{size} on a thread" if size and request.is_thread else size


def repair(edit: EditRecord) -> str:
    return f"{edit['path']}: {edit['summary']} ({edit['rule']}, {edit['safety']})"


def cache_miss(miss: CacheMissRecord) -> str:
    paid = "paid uncached" if miss["cause"] in PAID_UNCACHED else "written again"
    return f"{counted(miss['tokens'], 'token')} {paid}{cache_miss_cause(miss)}"


def cache_miss_cause(miss: CacheMissRecord) -> str:
    place = "" if f" {miss['path']} " in miss["summary"] else f", at {miss['path']}"
    return f"{place}: {miss['summary']}"


def facts(record: Record) -> list[tuple[str, str]]:
    """What a bug report should say about the client and the call."""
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
        "checks": checking(record),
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
    """That section of the rule's page, in Markdown. A newer proxy's rule has none."""
    page = KNOWN_RULES[rule].page if rule in KNOWN_RULES else ""
    section = re.search(r"^## Why it matters\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    return section[1].strip() if section else ""


def why_no_content(record: Record) -> str:
    """As `no_content`, in the few words of a badge."""
    return f"content {record.get('contents_lost', 'not stored')}"


def no_content(record: Record) -> str:
    return _WHY_NO_CONTENT.get(record.get("contents_lost", ""), "Its content was not stored.")
