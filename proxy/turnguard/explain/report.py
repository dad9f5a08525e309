"""Counts verdicts, tokens and cost, and decides whether it is safe to turn on blocking."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from turnguard.base.record import Record
from turnguard.explain.usage import Usage
from turnguard.store.counts import REQUESTS, RULES
from turnguard.store.filter import Filter
from turnguard.store.losses import Loss, uncounted_until
from turnguard.store.reader import Reader
from turnguard_rules.model.finding import RANKS

MAX_DEAREST = 10
VERDICTS = ("confirmed", "contradicted", "unexplained")
_GROUPED_BY = (
    *("status", "action", "verdict", "link", "would_block", "outcome", "unchecked", "cache_cause"),
    *("tag", "model", "flagged", "would_block_built_in"),
)

Group = Mapping[str, Any]
"""A group is one row of counts, for the exchanges that agree in every `_GROUPED_BY` column."""


@dataclass(frozen=True, slots=True)
class CacheCause:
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
class ConversationUsage:
    conversation: str
    tag: str | None
    usage: Usage


@dataclass(frozen=True)
class Traffic:
    """The counts for one tag, or for all tags, in a time window."""

    requests: int
    """This counts checked requests only."""
    first: float | None
    last: float | None
    flagged: int
    judged: int
    """This counts the requests that the API accepted or rejected as they were sent."""
    blocked: int
    repaired: int
    refused_otherwise: int
    """This counts refusals that were not about the request's content, such as rate limits."""
    would_block: int
    """This counts the forwarded requests that block mode would have refused."""
    would_block_custom: int
    """This is the part of `would_block` that only custom rules would have refused."""
    would_block_accepted: int
    """This counts the accepted requests that a built-in rule would have refused."""
    verdicts: Counter[str]
    outcomes: Counter[str]
    links: Counter[str]
    unlinked: int
    """This counts the follow-up requests whose prior response was not found."""
    unchecked: Counter[str]
    """This counts model requests in another API's format, by path."""
    cache_misses: list[CacheCause]
    """The cause that lost the most tokens comes first."""
    usage: Usage
    models: dict[str, Usage]
    """The most expensive model comes first."""
    losses: list[Loss]

    @property
    def complete(self) -> bool:
        """Returns False if records in the window were pruned or dropped."""
        return not self.losses

    @property
    def uncounted_until(self) -> float | None:
        return uncounted_until(self.losses)

    @property
    def safe_to_block(self) -> bool | None:
        """Returns None if there is no evidence either way, or if some evidence was lost."""
        if self.would_block_accepted:
            return False
        return True if self.judged and self.uncounted_until is None else None

    def as_json(self) -> dict[str, Any]:
        counts = ("requests", "flagged", "blocked", "would_block", "would_block_accepted")
        return {
            **{name: getattr(self, name) for name in (*counts, "safe_to_block")},
            **self.usage.as_json(),
            "models": {
                model: {"requests": usage.requests} | usage.as_json()
                for model, usage in self.models.items()
            },
            "cache_misses": list(map(asdict, self.cache_misses)),
        }


@dataclass(frozen=True)
class TrafficReport(Traffic):
    unreadable: int
    rules: list[RuleCount]
    contradicted: list[Record]
    unexplained: list[Record]
    tags: dict[str, Traffic]
    dearest: list[ConversationUsage]

    def as_json(self) -> dict[str, Any]:
        return {
            **super().as_json(),
            **{
                name: getattr(self, name)
                for name in ("repaired", "unlinked", "unreadable", "complete")
            },
            "verdicts": {verdict: self.verdicts[verdict] for verdict in VERDICTS},
            "outcomes": dict(self.outcomes),
            "links": dict(self.links),
            "unchecked": dict(self.unchecked),
            "rules": [
                {"rule": row.rule, "severity": row.severity, "requests": row.requests}
                | {verdict: row.verdicts[verdict] for verdict in ("confirmed", "contradicted")}
                for row in self.rules
            ],
            "contradicted": self.contradicted,
            "unexplained": self.unexplained,
            "tags": {tag: traffic.as_json() for tag, traffic in self.tags.items()},
            "dearest_conversations": [
                {"conversation": each.conversation, "tag": each.tag}
                | {"requests": each.usage.requests, **each.usage.as_json()}
                for each in self.dearest
            ],
        }


def build_report(reader: Reader, where: Filter, max_listed: int | None = None) -> TrafficReport:
    def newest(verdict: str) -> list[Record]:
        count = min(whole.verdicts[verdict], max_listed or whole.verdicts[verdict])
        return reader.newest(replace(where, verdict=verdict), count)[::-1]

    groups, losses = reader.counts(REQUESTS, where, _GROUPED_BY), reader.losses(where)
    whole, rules = _traffic(groups, losses), _rule_counts(reader, where)
    return TrafficReport(
        **vars(whole),
        unreadable=sum(row.requests for row in rules if row.rule == "body-unreadable"),
        rules=rules,
        contradicted=newest("contradicted"),
        unexplained=newest("unexplained"),
        tags=_by_tag(groups, losses),
        dearest=[
            ConversationUsage(row["conversation"], row["tag"], Usage.of([row]))
            for row in reader.dearest_conversations(where, MAX_DEAREST)
        ],
    )


def traffic_by_tag(reader: Reader, where: Filter) -> dict[str, Traffic]:
    """Returns each tag's counts, the busiest first. The key for untagged requests is empty."""
    return _by_tag(reader.counts(REQUESTS, where, _GROUPED_BY), reader.losses(where))


def _by_tag(groups: list[Group], losses: list[Loss]) -> dict[str, Traffic]:
    tags = {tag: _traffic(own, losses) for tag, own in _split(groups, "tag").items()}
    return dict(sorted(tags.items(), key=lambda item: (-item[1].requests, item[0])))


def _split(groups: Iterable[Group], key: str) -> dict[str, list[Group]]:
    parts = defaultdict[str, list[Group]](list)
    for group in groups:
        parts[group[key] or ""].append(group)
    return parts


def _traffic(every_group: list[Group], losses: list[Loss]) -> Traffic:
    groups = [group for group in every_group if group["link"]]
    verdicts, links, actions = (_tally(groups, key) for key in ("verdict", "link", "action"))
    forwarded = [group for group in groups if group["action"] == "forwarded"]
    would_block = [group for group in forwarded if group["would_block"]]
    built_in = [group for group in would_block if group["would_block_built_in"]]
    models = {model: Usage.of(own) for model, own in _split(groups, "model").items()}
    return Traffic(
        requests=links.total(),
        first=min((group["first"] for group in groups), default=None),
        last=max((group["last"] for group in groups), default=None),
        flagged=_total(group for group in groups if group["flagged"]),
        judged=_total(group for group in forwarded if _is_accepted(group) or group["verdict"]),
        blocked=actions["blocked"],
        repaired=actions["repaired"],
        refused_otherwise=_total(
            g for g in groups if g["outcome"] == "refused" and not g["verdict"]
        ),
        would_block=_total(would_block),
        would_block_custom=_total(would_block) - _total(built_in),
        would_block_accepted=_total(filter(_is_accepted, built_in)),
        verdicts=verdicts,
        outcomes=_tally(groups, "outcome"),
        links=links,
        unlinked=links["none"],
        unchecked=_tally(every_group, "unchecked"),
        cache_misses=_cache_losses(groups),
        usage=Usage.of(groups),
        models=dict(sorted(models.items(), key=lambda item: (-item[1].cost, -item[1].tokens))),
        losses=losses,
    )


def _is_accepted(group: Group) -> bool:
    return group["status"] in range(200, 300) and group["outcome"] != "stream_error"


def _total(groups: Iterable[Group]) -> int:
    return sum(group["requests"] for group in groups)


def _tally(groups: Iterable[Group], key: str, of: str = "requests") -> Counter[str]:
    counts = Counter[str]()
    for group in groups:
        if group[key]:
            counts[group[key]] += group[of]
    return counts


def _rule_counts(reader: Reader, where: Filter) -> list[RuleCount]:
    """Returns each rule's counts, ordered by severity and then by frequency."""
    verdicts: dict[tuple[str, str], Counter[str]] = {}
    for group in reader.counts(RULES, where, ("rule", "severity", "verdict")):
        counts = verdicts.setdefault((group["rule"], group["severity"]), Counter())
        counts[group["verdict"] or ""] += group["requests"]
    rows = [RuleCount(*key, counts.total(), counts) for key, counts in verdicts.items()]
    return sorted(rows, key=lambda row: (RANKS[row.severity], -row.requests, row.rule))


def _cache_losses(groups: list[Group]) -> list[CacheCause]:
    requests, tokens = (_tally(groups, "cache_cause", of) for of in ("requests", "cache_tokens"))
    losses = [CacheCause(cause, count, tokens[cause]) for cause, count in requests.items()]
    return sorted(losses, key=lambda loss: (-loss.tokens, loss.cause))
