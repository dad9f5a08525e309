from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import as_object

# A smaller prompt can halve for harmless reasons, such as a gateway's rough count.
MIN_TOKENS = 200


@rule("thread-forgotten", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def thread_forgotten(check: RuleContext) -> Iterator[Problem]:
    """A thread's prompt collapsed, so the upstream has not kept its history.

    ## Why it matters
    On a thread the client sends only the new turn. A gateway that ignores `thread` answers that
    turn alone, with a 200, and the model has forgotten the task and its tools. The sign is a
    prompt of less than half the tokens of the one before. After a new user message it must fall to
    a tenth, because the API may drop earlier thinking there. Compaction and context edits are no
    finding. Needs the prior response.

    ## Bad
    The response, on a thread whose last prompt had 23,000 tokens:
    ```json
    {"stop_reason": "end_turn", "content": [{"type": "text", "text": "How can I help?"}],
     "usage": {"input_tokens": 90}}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [{"type": "text", "text": "Four."}],
     "usage": {"input_tokens": 90, "cache_read_input_tokens": 23000}}
    ```

    ## Evidence
    - [Message threads](https://platform.claude.com/docs/en/build-with-claude/message-threads)
    - The shares are our own estimate.
    """
    reply, request = check.reply, check.request
    before, now = check.prior.prompt_tokens, reply.prompt_tokens
    if not request.is_thread or before < MIN_TOKENS or not now or not reply.delivery.is_reliable:
        return
    edits = as_object(reply.message.get("context_management")).get("applied_edits")
    if edits or request.compaction or request.fields.get("compaction"):
        return
    may_drop_thinking = bool(request.last.non_results)
    if now * (10 if may_drop_thinking else 2) < before:
        yield Problem(
            ("response", "usage"),
            f"The thread's prompt shrank from {before:,} tokens to {now:,}: the upstream keeps no "
            "thread, so the model saw only the newest turn.",
            "Send the whole history without `thread`, or use an upstream that keeps threads.",
        )
