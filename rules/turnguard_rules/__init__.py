"""The Messages API's multi-turn contract, as pure functions: no I/O and no clock."""

from turnguard_rules.checks import RULES
from turnguard_rules.continuation import Continuation, ContinuationError, build_continuation
from turnguard_rules.finding import Finding, Severity
from turnguard_rules.library import check, pending_server_calls
from turnguard_rules.turn import Call

__all__ = [
    "RULES",
    "Call",
    "Continuation",
    "ContinuationError",
    "Finding",
    "Severity",
    "build_continuation",
    "check",
    "pending_server_calls",
]
