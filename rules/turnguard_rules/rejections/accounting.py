"""Finds the finding, if any, that is about the same fault as the API's error message."""

import re
from collections.abc import Sequence

from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.paths import Path
from turnguard_rules.rejections.places import BLOCK_DEPTH, overlap
from turnguard_rules.rejections.sent import Sent
from turnguard_rules.rejections.suspects import Clues
from turnguard_rules.rejections.wordings import NEW_WORDING
from turnguard_rules.rejections.wordings.wording import SHAPE_RULES, Wording


def accounting_for(
    wording: Wording, places: list[Path], clues: Clues, findings: Sequence[Finding], sent: Sent
) -> Finding | None:
    # An unrecognised message gives no kind of fault, so only its path and ids can be matched.
    if wording is NEW_WORDING:
        errors = [f for f in findings if f.severity is Severity.ERROR]
        named = [] if clues.field else [f for f in errors if _is_named(f, clues)]
        return next((f for f in errors if _is_at(f, places, clues)), next(iter(named), None))
    rules = wording.rules.split()
    of_its_kind = [f for f in findings if f.rule in rules]
    if wording.rules == SHAPE_RULES:
        return next((f for f in of_its_kind if _is_at(f, places, clues)), None)

    def distance(finding: Finding) -> tuple[bool, bool, int]:
        is_there = _is_named(finding, clues) or any(overlap(finding.path, p) for p in places[:1])
        return finding.severity is not Severity.ERROR, not is_there, rules.index(finding.rule)

    near = (f for f in of_its_kind if _is_named(f, clues) or _is_near(f, places, sent))
    return min(near, key=distance, default=None)


def _is_named(finding: Finding, clues: Clues) -> bool:
    return finding.subject in clues.ids


def _is_at(finding: Finding, places: list[Path], clues: Clues) -> bool:
    is_there = any(overlap(finding.path, place) for place in places if place != ("messages",))
    if not is_there or not finding.path:
        return False
    if not clues.field or clues.field in finding.path:
        return True
    # The API names one field of the block, so the finding must mention that field too.
    return bool(re.search(rf"\b{re.escape(clues.field)}\b", finding.message))


def _is_near(finding: Finding, places: list[Path], sent: Sent) -> bool:
    if not places or any(overlap(finding.path, place) for place in places):
        return True
    ours, theirs = sent.turn_at(finding.path), sent.turn_at(places[0])
    if ours is None or theirs is None:
        # A setting can make a call fail, but two different settings are two different faults.
        return (ours, theirs) != (None, None)
    if ours < theirs:
        # Older wordings blame the whole message that should have answered a call.
        return theirs - ours == 1 and not places[0][2:]
    # The API blames a call for what is wrong with the turn that answers it.
    return ours - theirs <= 1 and len(places[0]) <= BLOCK_DEPTH
