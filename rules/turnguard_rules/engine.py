"""Runs each rule in isolation, and applies the severity adjustments common to all rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from turnguard_rules.checks.rule import Rule, RuleContext, Scope
from turnguard_rules.model.finding import RANKS, Finding, Problem, Severity
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.vocabulary import KNOWN_BETAS

# One bug can break every turn of a long history, and further findings would bury the first.
MAX_FINDINGS_OF_A_RULE = 100

Fault = tuple[str, Exception]
"""The id of a rule that raised, and its exception. The other rules' findings still count."""


@dataclass(slots=True)
class RunResult:
    findings: list[Finding] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    uncacheable_rounds: set[Round] = field(default_factory=set)
    """The rounds that are not known to be free of errors."""
    counts: dict[str, int] = field(default_factory=dict)
    """The number of findings from each rule."""


class Engine:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._per_round = [rule for rule in rules if rule.scope is Scope.ROUND]
        self._per_request = [rule for rule in rules if rule.scope is not Scope.ROUND]
        self.key = hash(tuple(rule.id for rule in self._per_round))
        """Equal for engines that run the same per-round rules."""
        self._order = {rule.id: place for place, rule in enumerate(rules)}

    def review(self, context: RuleContext, rounds: Sequence[Round] = ()) -> RunResult:
        """Runs the per-round rules on each of `rounds`, and the other rules once."""
        result, active = RunResult(), self._per_round
        # Rounds are the outer loop, so that each stays in the CPU's cache for all of its rules.
        for round in rounds:
            active = _run(active, context if round is context.round else context.at(round), result)
        if active is not self._per_round:
            result.uncacheable_rounds.update(rounds)
        _run(self._per_request, context, result)
        if result.findings:
            result.findings.sort(key=lambda f: (RANKS[f.severity], self._order[f.rule]))
        return result


def raise_any(faults: Iterable[Fault]) -> None:
    """Raises the first fault. Outside the proxy, a crashed rule must not look like a pass."""
    for _, fault in faults:
        raise fault


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: RANKS[finding.severity])


def _run(rules: list[Rule], context: RuleContext, result: RunResult) -> list[Rule]:
    """Returns the rules that have neither raised nor reached their limit of findings.

    If that is all of them, the result is the same list object.
    """
    active = rules
    for rule in rules:
        try:
            for problem in rule.find(context):
                if not _record(rule, problem, context, result):
                    break
            else:
                continue
        except Exception as fault:  # noqa: BLE001 - no rule may take a request down with it
            result.faults.append((rule.id, fault))
        active = [other for other in active if other is not rule]
    return active


def _record(rule: Rule, problem: Problem, context: RuleContext, result: RunResult) -> bool:
    """Records the problem. Returns False once the rule has reached its limit of findings."""
    if rule.scope is Scope.ROUND and (problem.severity or rule.severity) is Severity.ERROR:
        result.uncacheable_rounds.add(context.round)
    if finding := _finding(rule, problem, context):
        result.findings.append(finding)
        result.counts[rule.id] = result.counts.get(rule.id, 0) + 1
    return context.policy.every_finding or result.counts.get(rule.id, 0) < MAX_FINDINGS_OF_A_RULE


def _finding(rule: Rule, found: Problem, context: RuleContext) -> Finding | None:
    request, severity, path = context.request, found.severity or rule.severity, found.path
    if rule.claude_only:
        found = found._replace(claude_only=True)
    if found.claude_only and not request.is_for_claude:
        severity = Severity.NOTE
    elif severity is Severity.ERROR and request.is_compacted(path):
        severity = Severity.WARNING
    elif severity is Severity.ERROR and (doubt := _reason_to_doubt(found, context)):
        severity = Severity.WARNING
        found = found._replace(message=f"{found.message} (Not certain, because {doubt}.)")
    is_old = ("messages", 0) <= path < ("messages", request.last.start)
    if is_old and severity is not Severity.ERROR and rule.scope is not Scope.ANYWHERE:
        return None
    words = (found.message, found.hint, found.subject)
    source = found.source or rule.source
    return Finding(rule.id, severity, path, *words, found.tentative, found.fix, source)


def _reason_to_doubt(found: Problem, context: RuleContext) -> str:
    """Returns a reason why the upstream may accept what the API rejects, or an empty string."""
    request = context.request
    if found.claude_only and request.is_via_gateway:
        return "the model's name is a gateway's, and a gateway may repair this"
    is_in_messages = found.path[:1] == ("messages",)
    if is_in_messages and request.betas - KNOWN_BETAS and context.round.has_unknown_role:
        return "a beta that turnguard does not know may add a role"
    return ""
