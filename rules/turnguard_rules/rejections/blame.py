"""Attributes a rejection to one of the findings, to another model or to the upstream."""

import re
from collections.abc import Sequence
from dataclasses import replace

from turnguard_rules.model.finding import Finding, Severity, Source
from turnguard_rules.model.paths import Path
from turnguard_rules.model.provenance import Author
from turnguard_rules.model.shape import as_text, shown
from turnguard_rules.rejections.describe import describe
from turnguard_rules.rejections.places import BLOCK_DEPTH, overlap
from turnguard_rules.rejections.rejection import Rejection
from turnguard_rules.rejections.request import RejectedRequest
from turnguard_rules.rejections.suspects import Clues
from turnguard_rules.rejections.wordings import NEW_WORDING
from turnguard_rules.rejections.wordings.wording import RESENT, SHAPE_RULES, Wording


def blame_gateway(rejection: Rejection, proof: str, said: str) -> Rejection:
    """Blames a gateway. `proof` says how the forwarded request contradicts the API's message."""
    return replace(
        rejection,
        cause=f"The request that was forwarded {proof}, so something behind the proxy changed it. "
        f"The API said: {said}",
        hint="The client is not at fault. Report it to whoever runs the gateway. A second "
        "turnguard between the gateway and the API shows what it really sends.",
        source=Source.UPSTREAM,
    )


def explain_unchanged_block(
    rejection: Rejection, author: Author, findings: Sequence[Finding], sent: RejectedRequest
) -> Rejection:
    """Explains why the API cannot verify or decrypt a block that the client did not modify."""
    it, model = describe(rejection.path, sent), as_text(sent.body.get("model"))
    is_foreign = bool(author.served) and "claude" not in author.served.lower()
    drop = f"Leave the block out, with its call if it has one. {RESENT}"
    if is_foreign and "claude" in author.asked.lower():
        cause = (
            f"The upstream answered a request for {shown(author.asked)} with "
            f"{shown(author.served)}, which wrote {it}. Claude cannot verify another model's block."
        )
        hint = f"The gateway must remove such blocks when it changes models. {drop}"
        return replace(rejection, cause=cause, hint=hint, source=Source.UPSTREAM)
    if is_foreign or (model and model not in author):
        cause = f"Another model, {shown(author.served)}, wrote {it}, and this one cannot verify it."
        return replace(rejection, cause=cause, hint=drop)
    if edit := next((f for f in findings if f.rule == "thinking-prefix-changed"), None):
        cause = f"The API cannot verify {it}, though the block is as it came. {edit.message}"
        return replace(rejection, cause=cause, hint=edit.hint)
    return replace(
        rejection,
        cause=f"The client sent {it} back just as it came, and the API can no longer read it. It "
        "may have expired, or a gateway has damaged it or moved to another account or provider.",
        hint=f"{drop} Behind a gateway, keep each conversation on one account.",
        source=Source.UPSTREAM,
    )


def matching_finding(
    wording: Wording,
    places: list[Path],
    clues: Clues,
    findings: Sequence[Finding],
    sent: RejectedRequest,
) -> Finding | None:
    """Returns the finding, if any, that is about the same fault as the API's message."""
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


def _is_near(finding: Finding, places: list[Path], sent: RejectedRequest) -> bool:
    if not places or any(overlap(finding.path, place) for place in places):
        return True
    ours, theirs = sent.merged_index(finding.path), sent.merged_index(places[0])
    if ours is None or theirs is None:
        # A setting can make a call fail, but two different settings are two different faults.
        return (ours, theirs) != (None, None)
    if ours < theirs:
        # Older wordings blame the whole message that should have answered a call.
        return theirs - ours == 1 and not places[0][2:]
    # The API blames a call for what is wrong with the turn that answers it.
    return ours - theirs <= 1 and len(places[0]) <= BLOCK_DEPTH
