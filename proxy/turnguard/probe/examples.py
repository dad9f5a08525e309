"""Tries each single-request rule with the good and bad examples from its documentation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from turnguard.probe.trial import CONTROL, Send, Trial
from turnguard_rules import Severity, check
from turnguard_rules.checks import content, definitions, request
from turnguard_rules.checks.rule import Rule
from turnguard_rules.model.shape import Object

# Only the status counts, so the reply may be cut off.
MAX_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Examples:
    name: str
    rules: tuple[Rule, ...]

    @property
    def max_requests(self) -> int:
        return 1 + 2 * len(self.rules)

    def trials(self, model: str, send: Send) -> Iterator[Trial]:
        plain: Object = {
            "model": model,
            "max_tokens": MAX_TOKENS,
            "messages": [{"role": "user", "content": "Name a lamp."}],
        }
        control = Trial.judged(self.name, CONTROL, check(plain), send(plain))
        yield control
        for rule in self.rules:
            if control.answer == "accepted":
                yield self._try(rule, plain, send)
            else:
                yield Trial.skipped(self.name, rule.id)

    def _try(self, rule: Rule, plain: Object, send: Send) -> Trial:
        good, bad = (plain | json.loads(rule.example(heading)) for heading in ("Good", "Bad"))
        # A model that lacks the feature refuses both, which says nothing of the rule.
        if (answer := send(good)).outcome != "accepted":
            return Trial.unsent(self.name, rule.id, f"its good example did not pass: {answer}")
        return Trial.judged(self.name, rule.id, check(bad), send(bad))


# Warnings about a request are advice, and predict no rejection by the API.
_REFUSALS = [rule for rule in request.RULES if rule.severity is Severity.ERROR]
EXAMPLES = Examples("request", (*content.RULES, *definitions.RULES, *_REFUSALS))
