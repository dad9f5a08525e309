from collections.abc import Iterator

from turnguard_rules.checks.fixes import is_list_item
from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block

# Unicode has more spaces, which the API may count as text.
_WHITESPACE = " \t\r\n"
_THINKING_RESUMPTION = "thinking-resumption"


@rule("prefill-malformed", Severity.ERROR, claude_only=True)
def prefill_malformed(check: RuleContext) -> Iterator[Problem]:
    """The request ends on an assistant message that the model cannot go on from.

    ## Why it matters
    The model continues a final assistant message, and the API refuses one that ends in
    whitespace or on a thinking block. It is a warning where the turn is being resumed: after
    server calls or a summary, with `resumption` or `compaction` set, or on signed thinking under
    the beta `thinking-resumption`. Newer models refuse any prefill, which only the API can say.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "The count is "}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "The count is"}]}
    ```

    ## Fix
    - Unsafe: the whitespace is stripped, which can change how the model goes on.

    ## Evidence
    - [crewAIInc/crewAI#4538](https://github.com/crewAIInc/crewAI/pull/4538)
    """
    request = check.request
    final = request.messages[-1] if request.messages else None
    if final is None or final.role != "assistant" or not final.blocks:
        return
    last = final.blocks[-1]
    severity = Severity.WARNING if _is_resumed(request) else None
    if last.type == "thinking":
        may_resume = _THINKING_RESUMPTION in request.betas and last.signature
        yield Problem(
            last.path,
            "The final assistant message ends on a thinking block.",
            "Leave out a reply that was cut off while thinking, or add a user turn after it.",
            Severity.WARNING if may_resume else severity,
        )
    elif last.type == "text" and last.text.endswith(tuple(_WHITESPACE)):
        yield Problem(
            last.path,
            "The final assistant message ends in whitespace.",
            "Strip the whitespace from its end.",
            severity,
            fix=_trimming(last),
        )


def _is_resumed(request: Conversation) -> bool:
    round = request.last
    is_paused = round.server_calls or round.open_calls or round.compaction
    has_result = any(block.is_server_result for block in round.assistant)
    return bool(is_paused or has_result or request.resumption or request.fields.get("compaction"))


def _trimming(block: Block) -> Fix:
    path = (*block.path, "text") if is_list_item(block) else block.path
    edit = Replace(path, block.text.rstrip(_WHITESPACE))
    return Fix(
        Safety.UNSAFE, "Stripped the whitespace that ended the prefill.", [edit], repeatable=False
    )
