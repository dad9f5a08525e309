"""Corrects a rejection when the traffic shows that its usual explanation is wrong."""

from collections.abc import Sequence
from dataclasses import replace

from turnguard_rules.model.finding import Finding, Source
from turnguard_rules.model.provenance import Author
from turnguard_rules.model.shape import as_text, shown
from turnguard_rules.rejections.describe import describe
from turnguard_rules.rejections.rejection import Rejection
from turnguard_rules.rejections.sent import Sent
from turnguard_rules.rejections.wordings.wording import RESENT


def changed_on_the_way(rejection: Rejection, proof: str, said: str) -> Rejection:
    """Blames a gateway. `proof` says how the forwarded request contradicts the API's message."""
    return replace(
        rejection,
        cause=f"The request that was forwarded {proof}, so something behind the proxy changed it. "
        f"The API said: {said}",
        hint="The client is not at fault. Report it to whoever runs the gateway. A second "
        "turnguard between the gateway and the API shows what it really sends.",
        source=Source.UPSTREAM,
    )


def of_unchanged_block(
    rejection: Rejection, author: Author, findings: Sequence[Finding], sent: Sent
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
