from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.vocabulary import INTERRUPTED, REFUSED, THINKING


@rule("thinking-unsigned", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def thinking_unsigned(check: RuleContext) -> Iterator[Problem]:
    """Claude's thinking arrived with no signature.

    ## Why it matters
    The signature comes in the block's last delta, and gateways that translate streams often drop
    it. The SDKs leave it empty, and the API refuses the block when it is sent back, one request
    later. Other vendors' models sign nothing, and neither does a reply that was refused or handed
    to a fallback model, so those are no finding.

    ## Bad
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "thinking", "thinking": "Check the stock.", "signature": ""},
      {"type": "text", "text": "Four."}]}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
      {"type": "text", "text": "Four."}]}
    ```

    ## Evidence
    - [Thinking](https://platform.claude.com/docs/en/build-with-claude/thinking)
    """
    reply = check.reply
    if not reply.is_from_claude or reply.stop_reason in REFUSED | INTERRUPTED:
        return
    for block in reply.final_blocks:
        is_cut = reply.delivery.cut and block is reply.blocks[-1]
        if block.type in THINKING and not block.signature and not is_cut:
            yield Problem(
                reply.path_of(block),
                "This thinking block arrived from the upstream with no signature. The SDKs leave "
                "it empty, and the API refuses the block when it is sent back.",
                f"{REPORT_IT} It must pass on each signature_delta. Until then, leave the block "
                "out of the history.",
                subject="signature",
            )
