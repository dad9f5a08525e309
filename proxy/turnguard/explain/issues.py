"""Lists issues: the distinct faults across conversations, with their counts and states."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from turnguard.base.errors import UserError
from turnguard.base.record import Record, iso_time
from turnguard.explain.trends import Release, releases_by_tag
from turnguard.explain.words import cache_miss_cause
from turnguard.store import issues as kinds
from turnguard.store.counts import ISSUE_RELEASES, ISSUES, REQUESTS
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard_rules import RULES
from turnguard_rules.model.finding import RANKS

State = Literal["new", "regressed", "ongoing", "gone"]
Row = Mapping[str, Any]

_STATE_RANKS: dict[State, int] = {"new": 0, "regressed": 0, "ongoing": 1, "gone": 2}
_SUMMARIES = {
    kinds.REJECTED: "The API refused the request, and no rule says why.",
    kinds.OUTAGE: "The upstream was down, overloaded or out of reach.",
    kinds.BROKE_OFF: "The response broke off before its end.",
    kinds.BLOCKED: "turnguard could not safely forward the request.",
    kinds.CACHE_MISS: "The prompt cache was lost.",
}


@dataclass(frozen=True, slots=True)
class Issue:
    id: str
    tag: str | None
    rule: str
    """This is a rule's id, or one of `store.issues.KINDS`."""
    subject: str
    """This is the tool, the field, the status or the cause of a cache miss. It may be empty."""
    source: str
    severity: str
    state: State
    requests: int
    conversations: int
    share: float
    """This is the fraction of the tag's requests in the window that have the issue."""
    first: float
    last: float
    releases: dict[str, int]
    """This counts the issue's requests in each release, the oldest release first."""
    example: Record | None = None
    """`with_examples` sets this to the latest exchange in the window that is still stored."""

    @property
    def is_new(self) -> bool:
        """Returns whether the latest release introduced or reintroduced the issue."""
        return self.state in ("new", "regressed")

    @property
    def title(self) -> str:
        return f"{self.rule}: {self.subject}" if self.subject else self.rule

    @property
    def summary(self) -> str:
        """Returns the example's message, or a general description if there is no example."""
        general = RULES[self.rule].summary if self.rule in RULES else _SUMMARIES.get(self.rule)
        return self._message_and_hint()[0] or general or f"The rule {self.rule} found a fault."

    @property
    def hint(self) -> str:
        return self._message_and_hint()[1]

    def _message_and_hint(self) -> tuple[str, str]:
        if (record := self.example) is None:
            return "", ""
        for finding in record["findings"]:
            if (fault := kinds.finding_fault(record, finding)) and fault.issue == self.id:
                return finding["message"], finding["hint"]
        if self.rule == kinds.CACHE_MISS and (miss := record["cache_miss"]):
            return f"The prompt cache was lost{cache_miss_cause(miss)}", ""
        if rejection := record["rejection"]:
            return rejection["cause"], rejection["hint"]
        return record["api_error"] or record["failure"] or "", ""

    def as_json(self) -> dict[str, Any]:
        names = ("id", "tag", "rule", "subject", "source", "severity", "summary", "hint")
        return {
            **{name: getattr(self, name) for name in (*names, "requests", "conversations")},
            "share": self.share,
            "first_seen": iso_time(self.first),
            "last_seen": iso_time(self.last),
            "releases": list(self.releases),
            "state": self.state,
            "example": self.example and self.example["id"],
        }


def list_issues(reader: Reader, where: Filter) -> list[Issue]:
    """Returns the issues, most urgent first. The window affects their counts, not their states."""
    totals = reader.counts(ISSUES, where, ("issue",))
    if not totals:
        return []
    in_window = _by_issue(reader.counts(ISSUES, where, ("issue", "release")))
    whole = Filter(tag=where.tag, issue=where.issue)
    all_time = _by_issue(reader.counts(ISSUE_RELEASES, whole, ISSUE_RELEASES.keys))
    traffic = {row["tag"]: row["requests"] for row in reader.counts(REQUESTS, where, ("tag",))}
    releases = releases_by_tag(reader, where.tag)
    release_starts = {(tag, each.name): each.first for tag, own in releases.items() for each in own}

    def build(total: Row, occurrences: list[Row]) -> Issue:
        most_severe = min(occurrences, key=lambda row: RANKS[row["severity"]])
        tag = most_severe["tag"] or ""
        named = [row for row in in_window[total["issue"]] if row["release"]]
        named.sort(key=lambda row: release_starts.get((tag, row["release"]), 0))
        return Issue(
            id=total["issue"],
            **{
                name: most_severe[name] for name in ("tag", "rule", "subject", "source", "severity")
            },
            **{name: total[name] for name in ("requests", "conversations", "first", "last")},
            state=_state(occurrences, releases.get(tag, [])),
            share=total["requests"] / max(traffic.get(most_severe["tag"], 0), total["requests"]),
            releases={row["release"]: row["requests"] for row in named},
        )

    # Pruning may have deleted an issue between two of the queries.
    issues = [
        build(total, all_time[total["issue"]]) for total in totals if total["issue"] in all_time
    ]
    return sorted(issues, key=_urgency)


def with_examples(reader: Reader, issues: Sequence[Issue], where: Filter) -> list[Issue]:
    examples = reader.examples([issue.id for issue in issues], where)
    return [replace(issue, example=examples.get(issue.id)) for issue in issues]


def get_issue(reader: Reader, id: str, where: Filter) -> Issue | None:
    found = with_examples(reader, list_issues(reader, replace(where, issue=id)), where)
    return found[0] if found else None


def find_issue_id(reader: Reader, prefix: str) -> str:
    """Returns the id of the only issue with this prefix."""
    ids = (row["issue"] for row in reader.counts(ISSUE_RELEASES, Filter(), ("issue",)))
    found = [id for id in ids if id.startswith(prefix.strip().lower())]
    if len(found) != 1:
        how_many = "several issues start" if found else "no issue starts"
        raise UserError(f"{how_many} with {prefix!r}; `turnguard issues` lists them")
    return str(found[0])


def _by_issue(rows: Sequence[Row]) -> defaultdict[str, list[Row]]:
    grouped = defaultdict[str, list[Row]](list)
    for row in rows:
        grouped[row["issue"]].append(row)
    return grouped


def _state(occurrences: Sequence[Row], releases: Sequence[Release]) -> State:
    if not releases:
        return "ongoing"
    latest, seen_in = releases[-1], {row["release"] for row in occurrences}
    if latest.name not in seen_in:
        # Requests that name no release may come from the latest one.
        unnamed = (row["last"] for row in occurrences if not row["release"])
        return "ongoing" if max(unnamed, default=0) >= latest.first else "gone"
    if len(releases) == 1 or releases[-2].name in seen_in:
        return "ongoing"
    is_older = any(
        row["release"] != latest.name if row["release"] else row["first"] < latest.first
        for row in occurrences
    )
    return "regressed" if is_older else "new"


def _urgency(issue: Issue) -> tuple[int, int, int, str]:
    return _STATE_RANKS[issue.state], RANKS[issue.severity], -issue.requests, issue.id
