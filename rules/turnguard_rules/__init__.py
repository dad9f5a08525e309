"""The Messages API's multi-turn contract, as pure functions: no I/O and no clock."""

from turnguard_rules.checks import RULES
from turnguard_rules.checks.custom import custom_rule
from turnguard_rules.library import check, pending_server_calls, repair
from turnguard_rules.model.edit import Safety
from turnguard_rules.model.finding import Finding, Problem, Severity
from turnguard_rules.model.turn import Call
from turnguard_rules.repairs.continuation import Continuation, ContinuationError, build_continuation
from turnguard_rules.repairs.engine import AppliedFix, Repair

__all__ = [
    "RULES",
    "AppliedFix",
    "Call",
    "Continuation",
    "ContinuationError",
    "Finding",
    "Problem",
    "Repair",
    "Safety",
    "Severity",
    "build_continuation",
    "check",
    "custom_rule",
    "pending_server_calls",
    "repair",
]
