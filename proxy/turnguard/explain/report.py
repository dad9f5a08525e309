"""Answers "can I turn on blocking?"."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from turnguard.base.record import Record
from turnguard.store.counts import REQUESTS, RULES
from turnguard.store.filter import Filter
from turnguard.store.losses import Loss
from turnguard.store.reader import Reader
from turnguard_rules.model.finding import RANKS

VERDICTS = ("confirmed", "contradicted", "unexplained")
_GROUPED_BY = (
    *("status", "action", "verdict", "link", "would_block", "outcome", "unchecked", "cache_cause"),
)

Group = Mapping[str, Any]
"""A number of exchanges that went alike."""


@dataclass(frozen=True, slots=True)
class CacheLoss:
    cause: str
    requests: int
    tokens: int


@dataclass(frozen=True, slots=True)
class RuleCount:
    rule: str
    severity: str
    requests: int
    verdicts: Counter[str]


@dataclass(frozen=True, slots=True)
class Report:
    requests: int
    """Checked requests only."""
    first: float | None
    last: float | None
    judged: int
    """Those that the API accepted or rejected as they were sent."""
    blocked: int
    repaired: int
    would_block: int
    """Forwarded requests that block mode would have refused."""
    would_block_accepted: int
    """Those of them that the API accepted."""
    verdicts: Counter[str]
    outcomes: Counter[str]
    links: Counter[str]
    unlinked: int
    """Follow-ups whose prior response was not found. First turns have none to find."""
    unreadable: int
    unchecked: Counter[str]
    """Model requests in another API's form, by path."""
    cache_misses: list[CacheLoss]
    """The costliest first."""
    rules: list[RuleCount]
    contradicted: list[Record]
    unexplained: list[Record]
    losses: list[Loss]

    @property
    def complete(self) -> bool:
        """False if records of the window were pruned or dropped."""
        return not self.losses

    @property
    def uncounted_until(self) -> float | None:
        """The time of the last exchange that is missing from the counts too."""
        return max((loss.last for loss in self.losses if loss.kind != "records"), default=None)

    @property
    def safe_to_block(self) -> bool | None:
        """None when there is no evidence either way, or when some of it was lost."""
        if self.would_block_accepted:
            return False
        return True if self.judged and self.uncounted_until is None else None

    def as_json(self) -> dict[str, Any]:
        counts = ("requests", "blocked", "would_block", "would_block_accepted", "safe_to_block")
        return {
            **{
                name: getattr(self, name)
                for name in (*counts, "repaired", "unlinked", "unreadable", "complete")
            },
            "verdicts": {verdict: self.verdicts[verdict] for verdict in VERDICTS},
            "outcomes": dict(self.outcomes),
            "links": dict(self.links),
            "unchecked": dict(self.unchecked),
            "cache_misses": list(map(asdict, self.cache_misses)),
            "rules": [
                {"rule": row.rule, "severity": row.severity, "requests": row.requests}
                | {verdict: row.verdicts[verdict] for verdict in ("confirmed", "contradicted")}
                for row in self.rules
            ],
            "contradicted": self.contradicted,
            "unexplained": self.unexplained,
        }


def build_report(reader: Reader, where: Filter, most_listed: int | None = None) -> Report:
    def newest(verdict: str) -> list[Record]:
        count = min(verdicts[verdict], most_listed or verdicts[verdict])
        return reader.newest(replace(where, verdict=verdict), count)[::-1]

    every_group = reader.counts(REQUESTS, where, _GROUPED_BY)
    groups = [group for group in every_group if group["link"]]
    verdicts, links, actions = (_tally(groups, key) for key in ("verdict", "link", "action"))
    forwarded = [group for group in groups if group["action"] == "forwarded"]
    would_block = [group for group in forwarded if group["would_block"]]
    rules = _rule_counts(reader, where)
    return Report(
        requests=links.total(),
        first=min((group["first"] for group in groups), default=None),
        last=max((group["last"] for group in groups), default=None),
        judged=_total(group for group in forwarded if _is_accepted(group) or group["verdict"]),
        blocked=actions["blocked"],
        repaired=actions["repaired"],
        would_block=_total(would_block),
        would_block_accepted=_total(filter(_is_accepted, would_block)),
        verdicts=verdicts,
        outcomes=_tally(groups, "outcome"),
        links=links,
        unlinked=links["none"],
        unreadable=sum(row.requests for row in rules if row.rule == "body-unreadable"),
        unchecked=_tally(every_group, "unchecked"),
        cache_misses=_cache_losses(groups),
        rules=rules,
        contradicted=newest("contradicted"),
        unexplained=newest("unexplained"),
        losses=reader.losses(where),
    )


def _is_accepted(group: Group) -> bool:
    return group["status"] in range(200, 300)


def _total(groups: Iterable[Group]) -> int:
    return sum(group["requests"] for group in groups)


def _tally(groups: Iterable[Group], key: str, of: str = "requests") -> Counter[str]:
    counts = Counter[str]()
    for group in groups:
        if group[key]:
            counts[group[key]] += group[of]
    return counts


def _rule_counts(reader: Reader, where: Filter) -> list[RuleCount]:
    """The most severe first, and then the most frequent."""
    verdicts: dict[tuple[str, str], Counter[str]] = {}
    for group in reader.counts(RULES, where, ("rule", "severity", "verdict")):
        counts = verdicts.setdefault((group["rule"], group["severity"]), Counter())
        counts[group["verdict"] or ""] += group["requests"]
    rows = [RuleCount(*key, counts.total(), counts) for key, counts in verdicts.items()]
    return sorted(rows, key=lambda row: (RANKS[row.severity], -row.requests, row.rule))


def _cache_losses(groups: list[Group]) -> list[CacheLoss]:
    requests, tokens = (_tally(groups, "cache_cause", of) for of in ("requests", "cache_tokens"))
    losses = [CacheLoss(cause, count, tokens[cause]) for cause, count in requests.items()]
    return sorted(losses, key=lambda loss: (-loss.tokens, loss.cause))
