"""Wording that the terminal, the viewer and the exports share."""

import re

from turnguard.base.record import CacheMissRecord, EditRecord, FindingRecord, Outcome, Record
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.items import State
from turnguard_rules import RULES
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

_VERDICTS = {
    "confirmed": "The API refused the request, as turnguard expected.",
    "contradicted": "The API accepted a request that turnguard calls an error.",
    "unexplained": "No rule explains this rejection.",
}


def outcome(record: Record) -> str:
    """A word or two. The status stands only where it is the API's whole answer."""
    return _OUTCOMES[record["outcome"]][0].format(status=record["status"])


def what_happened(record: Record) -> str:
    return _OUTCOMES[record["outcome"]][1].format(status=record["status"])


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
    return f"{counted(miss['tokens'], 'token')} written again, at {miss['path']}: {miss['summary']}"


def facts(record: Record) -> list[tuple[str, str]]:
    """What a bug report should say about the client and the call."""
    usage = (record["usage"] or {}).items()
    known = {
        "exchange": record["id"],
        "time": record["time"],
        "request": f"{record['method']} {record['path']}",
        "model": record["model"],
        "tag": record["tag"],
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
    page = RULES[rule].page if rule in RULES else ""
    section = re.search(r"^## Why it matters\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    return section[1].strip() if section else ""


def no_content(record: Record) -> str:
    return _WHY_NO_CONTENT.get(record.get("contents_lost", ""), "Its content was not stored.")
