"""What is kept about one exchange. These field names are public: users script against them."""

from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, TypedDict

Action = Literal["forwarded", "blocked", "repaired"]
Outcome = Literal[
    "answered", "refused", "blocked", "no_answer", "stream_error", "broke_off", "client_left"
]
ContentsLost = Literal["pruned", "dropped"]
Verdict = Literal["confirmed", "contradicted", "unexplained"]

# An expired container has been seen to give a 500, and a lost thread gives a 404.
_MAY_BE_THE_BODY = (400, 404, 413, 422, 500)


class FindingRecord(TypedDict):
    rule: str
    severity: str
    source: str
    subject: str
    """The tool or the field that it is about, without any index or id."""
    path: str
    message: str
    hint: str
    incident: str
    """The same for one fault, however often it is retried or resent."""


class CallRecord(TypedDict):
    id: str
    name: str
    type: str
    caller: str


class RejectionRecord(TypedDict):
    kind: Literal["request", "account", "unknown"]
    path: str | None
    rule: str | None
    """The finding that accounts for the API's message."""
    source: str
    cause: str
    hint: str


class CacheMissRecord(TypedDict):
    path: str
    """The first place where the request left the cached prefix."""
    cause: str
    """The same words for the same mistake, so that misses can be added up."""
    summary: str
    tokens: int
    """How many were written again, or paid for uncached."""


class EditRecord(TypedDict):
    rule: str
    safety: str
    path: str
    summary: str


class Timings(TypedDict):
    check_ms: float
    first_byte_ms: float | None
    total_ms: float


class Record(TypedDict):
    """Always redacted."""

    id: str
    time: str
    conversation: str
    method: str
    path: str
    model: str | None
    status: int | None
    """None if the client left before any answer."""
    action: Action
    outcome: Outcome
    tag: str | None
    release: str | None
    verdict: Verdict | None
    findings: list[FindingRecord]
    rejection: RejectionRecord | None
    cache_miss: CacheMissRecord | None
    edits: list[EditRecord]
    """What repair mode changed in the outgoing copy."""
    would_block: bool
    would_block_built_in: NotRequired[bool]
    """The same, without a team's own rules. Older records lack it."""
    link: str | None
    """exact, probable, none, or first for a first turn. None if the request was not checked."""
    link_reason: str | None
    parent: str | None
    """The exchange whose response this request answers."""
    api_version: str | None
    betas: list[str]
    sdk: str | None
    tool_versions: list[str]
    request_id: str | None
    stop_reason: str | None
    calls: list[CallRecord]
    open_calls: list[CallRecord]
    container: str | None
    usage: dict[str, Any] | None
    timings: Timings
    api_error: str | None
    failure: str | None
    """What went wrong in transit."""
    incident: str | None
    """The failure's own, unless a finding accounts for it. An outage shares one."""
    request_digest: str | None
    """Equal only for identical requests. None unless the exchange is flagged."""
    contents_lost: NotRequired[ContentsLost]
    """Only as read from the store: why the exchange no longer has its bodies."""
    fingerprints: NotRequired[list[str]]
    """Keyed digests of the conversation's secrets, so that another process can mask them too."""


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def timestamp(record: Record) -> float:
    return datetime.fromisoformat(record["time"]).timestamp()


def was_rejected(record: Record) -> bool:
    """The API itself answered with an error status."""
    return record["outcome"] == "refused"


def has_failed(record: Record) -> bool:
    """The client wanted a whole reply, and got none."""
    return record["outcome"] not in ("answered", "client_left")


def is_outage(record: Record) -> bool:
    """The upstream failed in a way that any other request could have met."""
    if was_rejected(record):
        return record["status"] == 429 or (record["status"] or 0) >= 500
    return record["outcome"] in ("no_answer", "stream_error") and record["rejection"] is None


def shown_findings(record: Record) -> list[FindingRecord]:
    """Notes matter only when the API may have refused the request for what it holds."""
    rejection = record["rejection"]
    may_be_the_body = was_rejected(record) and record["status"] in _MAY_BE_THE_BODY
    with_notes = rejection["kind"] != "account" if rejection else may_be_the_body
    return [f for f in record["findings"] if with_notes or f["severity"] != "note"]


def is_flagged(record: Record) -> bool:
    return has_failed(record) or record["action"] == "repaired" or bool(shown_findings(record))


def incidents_of(record: Record) -> list[str]:
    """The incidents that this exchange is one sighting of, the failure's own first."""
    rule = record["rejection"]["rule"] if record["rejection"] else None
    found = (
        f["incident"] for f in record["findings"] if f["severity"] != "note" or f["rule"] == rule
    )
    return list(filter(None, dict.fromkeys((record["incident"], *found))))
