"""Downgrades the faults that Claude Code repairs on resume, which the API never sees."""

import re
from collections.abc import Callable
from dataclasses import replace

from turnguard_rules import Finding, Severity

# The oldest versions that were seen to heal each kind of fault.
HEALS_PAIRING = (2, 1, 143)
HEALS_TEXT = (2, 1, 358)

# Healing these faults drops a call or an output, so they remain warnings.
_PAIRING = frozenset(
    {
        *("tool-result-missing", "tool-result-orphan", "tool-result-duplicate"),
        *("tool-use-id-duplicate", "server-result-missing"),
    }
)
_HINT = "Nothing is needed to resume. To mend the file itself, run `turnguard fix`."
# A longer path leads into a tool's result, which is sent as it is.
_BLOCK = len(("messages", 0, "content", 0))


def downgrader_for(version: str) -> Callable[[Finding], Finding]:
    """Returns a function that downgrades the findings which this Claude Code version heals."""
    number = tuple(map(int, re.findall(r"\d{1,9}", version)))

    def healed(finding: Finding, severity: Severity) -> Finding:
        message = f"{finding.message} Claude Code {version} heals this by itself when it resumes."
        return replace(finding, severity=severity, message=message, hint=_HINT)

    def downgrade(finding: Finding) -> Finding:
        if finding.rule in _PAIRING and number >= HEALS_PAIRING:
            return healed(finding, Severity.WARNING)
        is_blank = finding.rule == "empty-content" and len(finding.path) <= _BLOCK
        if (is_blank or finding.rule == "lone-surrogate") and number >= HEALS_TEXT:
            return healed(finding, Severity.NOTE)
        return finding

    return downgrade
