"""Which rules run, and which findings stop a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from turnguard_rules.model.finding import Finding, Severity

Mode = Literal["log", "block", "repair"]
RuleAction = Literal["off", "log", "block"]


@dataclass(frozen=True, slots=True)
class Policy:
    mode: Mode = "log"
    strict: bool = False
    rules: Mapping[str, RuleAction] = field(default_factory=dict)
    max_round_trips: int = 100
    max_open_seconds: float = 15 * 60
    """A server call may stay open for this long, and for `max_round_trips` round trips."""
    max_same_errors: int = 4
    max_same_results: int = 10
    """How often in a row a call may get the same error, or the same result, before it is a loop."""
    every_finding: bool = False
    """Lifts the limit on a rule's findings, so that unfixable ones hide no others from a repair."""

    def runs(self, rule: str) -> bool:
        return self.rules.get(rule) != "off"

    def blocks(self, finding: Finding) -> bool:
        is_too_late = finding.path[:1] == ("response",)
        if finding.tentative or finding.severity is Severity.NOTE or is_too_late:
            return False
        if action := self.rules.get(finding.rule):
            return action == "block"
        return self.mode == "block" and (self.strict or finding.severity is Severity.ERROR)

    def in_block_mode(self) -> "Policy":
        return replace(self, mode="block")

    @property
    def may_intervene(self) -> bool:
        return self.mode != "log" or "block" in self.rules.values()

    @property
    def blocks_secrets(self) -> bool:
        return self.rules.get("secret-in-request") == "block"
