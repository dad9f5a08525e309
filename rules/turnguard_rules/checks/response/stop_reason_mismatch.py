from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import as_object
from turnguard_rules.model.usage import Tokens
from turnguard_rules.model.vocabulary import FINISHED, TOOL_USE
from turnguard_rules.turns.reply import Reply

# A reply can fill a smaller limit exactly by chance.
MIN_CHECKED_LIMIT = 256
# Maps other APIs' stop reasons to this API's.
_FOREIGN = {
    "stop": "end_turn",
    "tool_calls": TOOL_USE,
    "function_call": TOOL_USE,
    "length": "max_tokens",
    "content_filter": "refusal",
}


@rule("stop-reason-mismatch", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def stop_reason_mismatch(check: RuleContext) -> Iterator[Problem]:
    """The response's stop reason is missing, or disagrees with its content.

    ## Why it matters
    A tool loop goes by `stop_reason`. With `tool_use` and no call it has nothing to answer, and
    hangs or sends an empty turn. With `end_turn` and a call it stops, and the tool never runs.
    With `end_turn` at exactly `max_tokens`, a reply that was cut off passes for whole.
    A reason that is merely unknown is no finding, unless it is another API's.

    ## Bad
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [Handling stop reasons](https://platform.claude.com/docs/en/build-with-claude/handling-stop-reasons)
    """
    reply, reason = check.reply, check.reply.stop_reason
    if not reply.delivery.is_reliable:
        return
    # Calls from code are left out, because the API has been recorded ending a turn beside them.
    calls = [b for b in reply.final_blocks if b.type == TOOL_USE and not b.from_code]
    by_content = f"Until it is mended, go by the content and not by stop_reason. {REPORT_IT}"
    if not reason:
        what = "has no stop reason. The SDKs silently give null, so a loop cannot tell what to do"
        hint = by_content
    elif reason in _FOREIGN:
        what, hint = (
            f"says {reason}, which is another API's word for {_FOREIGN[reason]}",
            by_content,
        )
    elif reason in FINISHED and calls:
        what = f"says {reason} but calls {calls[0].label}, so a loop will stop and never run it"
        hint = by_content
    elif reason == TOOL_USE and not _may_hold_a_call(reply):
        what = "says tool_use but holds no call, so a loop has nothing to answer and seems to hang"
        hint = f"Leave the reply out of the history, and send the same request again. {REPORT_IT}"
    elif reason == "end_turn" and _has_spent_its_limit(reply):
        what = "says end_turn but has used exactly max_tokens, so it was most likely cut off"
        hint = f"Treat the reply as cut off, and raise max_tokens. {REPORT_IT}"
    else:
        return
    yield Problem(("response", "stop_reason"), f"The response {what}.", hint)


def _has_spent_its_limit(reply: Reply) -> bool:
    spent = Tokens.of(as_object(reply.message.get("usage"))).output_tokens
    return spent >= MIN_CHECKED_LIMIT and spent == reply.request.fields.get("max_tokens")


def _may_hold_a_call(reply: Reply) -> bool:
    """The call may also be in an earlier part of a resumed turn, or have an unknown block type."""
    request = reply.request
    is_resumed_unseen = request.thread_unknown and not request.messages
    return bool(reply.owed or is_resumed_unseen or any(not b.is_known for b in reply.blocks))
