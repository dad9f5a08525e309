"""Applies the findings' fixes to a copy of a request, and rechecks until no fix is left.

Each pass applies the fixes of one rule and one safety level, chosen in a fixed order. So the repair
of a turn does not depend on later turns, and a history that has grown is repaired as it was before.
Safe fixes come first, so that no result is invented where a move would have found it.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, AnyStr

from turnguard_rules.checker import Checked, Checker, Request
from turnguard_rules.checks import RULES
from turnguard_rules.engine import MAX_FINDINGS_OF_A_RULE, Fault
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Edit, Fix, Safety, relocated
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.repairs.passes import Pass
from turnguard_rules.wire.body import Unreadable, parse_value
from turnguard_rules.wire.json_edit import edit_text

# A history with every kind of fault takes about 20 passes. This stops fixes that undo each other.
MAX_PASSES = 100
SIGNATURE_WARNING = "On newer models this may void the signature of the thinking after it."
_RULE_ORDER = {id: place for place, id in enumerate(RULES)}


@dataclass(frozen=True, slots=True)
class AppliedFix:
    rule: str
    safety: Safety
    path: Path
    """The path of the fault in the request as it was sent."""
    summary: str

    @property
    def location(self) -> str:
        return dotted(self.path) or "body"

    def as_json(self, redact: Callable[[str], str] = str) -> dict[str, str]:
        return {
            "rule": self.rule,
            "safety": self.safety.value,
            "path": redact(self.location),
            "summary": redact(self.summary),
        }

    def __str__(self) -> str:
        return f"{self.rule} at {self.location} ({self.safety}): {self.summary}"


@dataclass(frozen=True, slots=True)
class Repair:
    request: Any
    """The repaired request. It shares its untouched parts with the request that was sent."""
    edits: list[AppliedFix]
    findings: list[Finding]
    """The remaining findings, with paths into `request`."""
    faults: list[Fault] = field(repr=False)
    _passes: Sequence[Pass] = field(repr=False)
    original: Any = field(repr=False)
    """The request as it was sent, made of the same objects that `request` shares."""

    @property
    def has_errors(self) -> bool:
        return any(finding.severity is Severity.ERROR for finding in self.findings)

    @property
    def passes(self) -> list[list[Edit]]:
        """The edits of each pass. Their paths refer to the result of the previous pass."""
        return [done.edits for done in self._passes]

    def origin(self, path: Path) -> Path:
        """Maps a path in `request` back to the request as it was sent."""
        return _origin(self._passes, path)

    def apply_to(self, document: AnyStr, under: Path = ()) -> AnyStr:
        """Makes the same edits in JSON text that holds the request at the path `under`."""
        for edits in self.passes:
            document = edit_text(document, [relocated(e, lambda path: under + path) for e in edits])
        return document


def repair_request(
    checker: Checker,
    request: Request,
    checked: Checked,
    *,
    unsafe: bool = False,
    resent: bool = False,
    refused: Finding | None = None,
) -> Repair:
    """Repairs `request`, for which `checker` has returned `checked`.

    With `resent`, the client keeps its broken history and will send it again. Then only errors are
    fixed, and only with fixes that will also apply to its later requests. `refused` is a fault that
    only the API saw. No check can find it again, so its fix is applied first.
    """
    unlimited = copy(checker)
    unlimited.policy = replace(checker.policy, every_finding=True)
    if len(checked.findings) >= MAX_FINDINGS_OF_A_RULE:
        checked = unlimited.check(request, checked.link)

    sent, document = checked.conversation, request.whole
    # Edit the original, not the sanitized copy, so that unfixed surrogates are still reported.
    if source := isinstance(request.body, Unreadable) and request.body.source:
        document = json.loads(source)
    original = document
    passes: list[Pass] = []
    applied: list[tuple[Finding, Fix]] = []
    first = [(refused, refused.fix)] if unsafe and refused and refused.fix else []
    while len(passes) < MAX_PASSES:
        if not (selected := first or _next_pass(list(_eligible(checked, unsafe, resent)))):
            break
        first = []
        done = Pass(document, (fix for _, fix in selected))
        for finding, fix in selected:
            if done.has_applied(fix):
                applied.append((replace(finding, path=_origin(passes, finding.path)), fix))
        passes.append(done)
        document = done.after
        request = request._replace(body=parse_value(document) if source else document)
        checked = unlimited.check(request, checked.link)

    if len(checked.findings) > MAX_FINDINGS_OF_A_RULE:
        checked = checker.check(request, checked.link)
    edits = _described(applied, sent)
    return Repair(document, edits, checked.findings, checked.faults, passes, original)


def _eligible(checked: Checked, unsafe: bool, resent: bool) -> Iterator[tuple[Finding, Fix]]:
    for finding in checked.findings:
        fix = finding.fix
        if not (fix and fix.edits and (unsafe or fix.safety is Safety.SAFE)):
            continue
        if finding.severity is Severity.NOTE or checked.conversation.is_compacted(finding.path):
            continue
        # A warning is reported only while its turn is the last.
        if not resent or (fix.repeatable and finding.severity is Severity.ERROR):
            yield finding, fix


def _next_pass(eligible: list[tuple[Finding, Fix]]) -> list[tuple[Finding, Fix]]:
    def rank(finding: Finding, fix: Fix) -> tuple[bool, bool, int]:
        return (
            fix.safety is Safety.UNSAFE,
            fix.last_resort,
            _RULE_ORDER.get(finding.rule, len(RULES)),
        )

    first = min((rank(*pair) for pair in eligible), default=None)
    return [pair for pair in eligible if rank(*pair) == first]


def _origin(passes: Sequence[Pass], path: Path) -> Path:
    for done in reversed(passes):
        path = done.origin(path)
    return path


def _described(applied: list[tuple[Finding, Fix]], sent: Conversation) -> list[AppliedFix]:
    if not applied:
        return []
    signed = (b.path for r in reversed(sent.rounds) for b in reversed(r.assistant) if b.signature)
    thinking = next(signed, None)
    described = []
    for finding, fix in applied:
        # Compare message indexes, because thinking is bound to the messages before its own.
        place = ("messages", -1) if finding.path[:1] == ("system",) else finding.path[:2]
        is_before = thinking and ("messages",) < place < thinking[:2]
        summary = f"{fix.summary} {SIGNATURE_WARNING}" if is_before else fix.summary
        described.append(AppliedFix(finding.rule, fix.safety, finding.path, summary))
    return described
