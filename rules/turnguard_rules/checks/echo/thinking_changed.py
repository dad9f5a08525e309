from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import listed
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.echo import Echo

HINT = "Send the reply's thinking blocks back exactly as they came, in their places."


@rule("thinking-changed", Severity.ERROR, scope=Scope.ROUND)
def thinking_changed(check: RuleContext) -> Iterator[Problem]:
    """A thinking block is not as the API sent it.

    ## Why it matters
    The API checks each thinking block against its signature. A block with no signature is an
    error, and so is other text under a known signature in the latest assistant turn. An
    altered signature, and blocks that were reordered or partly dropped, are warnings;
    dropping them all is a note. After a change of model nothing is compared. Other vendors'
    models sign nothing, so for them a missing signature is a note. Before a `fallback` block,
    where the API itself may have cut the thinking short, it is a warning.

    ## After this response
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]}
    ```

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "", "signature": "EqQB"},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Fix
    - Unsafe: a block with no signature, or with altered text or signature, is dropped, in the
      latest turn too.

    ## Evidence
    - [Errors](https://platform.claude.com/docs/en/api/errors)
    - [Thinking](https://platform.claude.com/docs/en/build-with-claude/thinking)
    """
    request, round, prior = check.request, check.round, check.prior
    for block in round.assistant:
        if block.type == "thinking" and not block.signature:
            is_abandoned = round.fallback and block.path < round.fallback.path
            yield Problem(
                block.path,
                "This thinking block has no signature.",
                "Keep the `signature` field; in a stream it arrives as a signature_delta. "
                "Remove thinking that another provider wrote.",
                Severity.WARNING if is_abandoned else None,
                fix=_dropped(block, repeatable=True),
                claude_only=True,
            )
    if round is not request.last or request.model not in prior.models:
        return
    if any(sent.type in THINKING for sent in prior.blocks) and (echo := Echo.of(request, prior)):
        yield from _compare(echo)


def _compare(echo: Echo) -> Iterator[Problem]:
    for sent, block, echoed in echo.kept:
        if sent.type == "thinking" and sent.content and sent.content != echoed.content:
            how = "differs from what the API sent" if echoed.content else "was emptied"
            message = f"The `thinking` text under this signature {how}."
            yield Problem(block.path, message, HINT, fix=_dropped(block))

    lost = [(place, sent) for place, sent in echo.dropped if sent.type in THINKING]
    unknown = [(block, echoed) for block, echoed in echo.added if block.type in THINKING]
    # In a turn of several responses, an unknown block may come from an earlier response.
    texts = {sent.content for _, sent in lost if sent.content}
    altered = [b for b, echoed in unknown if echo.is_whole or echoed.content in texts]
    if lost and altered:
        for block in altered[: len(lost)]:
            if block.signature:
                field = "signature" if block.type == "thinking" else "data"
                message = f"The `{field}` of this block is not the one that the API sent."
                yield Problem(block.path, message, HINT, Severity.WARNING, fix=_dropped(block))
    elif lost:
        some_kept = any(sent.type in THINKING for sent, _, _ in echo.kept)
        places = listed([f"content.{place}" for place, _ in lost])
        share = "Some" if some_kept else "All"
        yield Problem(
            echo.path,
            f"{share} of the reply's thinking was dropped: the response's {places}.",
            HINT,
            Severity.WARNING if some_kept else Severity.NOTE,
        )

    if moved := echo.first_moved(lambda sent: sent.type in THINKING):
        message = "This thinking block is not in its place among the reply's blocks."
        yield Problem(moved.path, message, HINT, Severity.WARNING)


def _dropped(block: Block, repeatable: bool = False) -> Fix:
    return Fix(Safety.UNSAFE, "Dropped the thinking block.", [Remove(block.path)], repeatable)
