"""A recorded rejection, which the mock repeats only to a request that has the same fault."""

from dataclasses import dataclass

from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.local import FinishedExchange
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json

RECORDED_REJECTION = "recorded-rejection"

# Any other status is about the account or the service, which no change to a request can cure.
_STATUSES = (400, 413, 422)
# A rerun has other times and other tool output in these fields, though its fault is the same.
_FREE_TEXT = {"content", "text", "system", "description", "user_id"}
_SLACK_CHARACTERS, _SLACK_SHARE = 100, 0.1
_MASK = "[redacted:"


@dataclass(frozen=True, slots=True)
class RecordedRejection:
    rule: str | None
    """The rule that explains the rejection, if any does."""
    path: Path
    body: Json

    @classmethod
    def of(cls, recorded: FinishedExchange) -> "RecordedRejection | None":
        exchange, rejection = recorded.exchange, recorded.rejection
        if rejection is None or rejection.kind == "account":
            return None
        if exchange.response.status not in _STATUSES:
            return None
        rule = rejection.finding.rule if rejection.finding else None
        return cls(rule, rejection.path, exchange.request.whole)

    def recurs_in(self, exchange: Exchange) -> bool:
        if self.rule:
            return any(finding.rule == self.rule for finding in exchange.findings)
        # No rule explains the rejection, so the value that the API named must be unchanged. A
        # missing field must still be missing, so its nearest existing parent is compared.
        path = self.path
        while path and value_at(self.body, path) is None:
            path = path[:-1]
        then, now = value_at(self.body, path), value_at(exchange.request.whole, path)
        return _are_alike(then, now, path[-1] if path else "")


def _are_alike(then: Json, now: Json, key: str | int) -> bool:
    if isinstance(then, dict) and isinstance(now, dict):
        return then.keys() == now.keys() and all(_are_alike(then[k], now[k], k) for k in then)
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(map(_are_alike, then, now, [key] * len(then)))
    if isinstance(then, str) and isinstance(now, str) and key in _FREE_TEXT:
        slack = _SLACK_CHARACTERS + _SLACK_SHARE * len(then)
        return bool(then.strip()) == bool(now.strip()) and abs(len(then) - len(now)) <= slack
    return bool(then == now) or (isinstance(then, str) and _MASK in then)
