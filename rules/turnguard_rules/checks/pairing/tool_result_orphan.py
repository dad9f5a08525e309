from bisect import bisect
from collections.abc import Iterator

from turnguard_rules.checks.fixes import fix_extra_result
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import shown


@rule("tool-result-orphan", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_result_orphan(check: RuleContext) -> Iterator[Problem]:
    """A result names no call of the assistant turn just before it.

    ## Why it matters
    The API pairs a result only with the turn that it directly follows. Trimming a history
    between a call and its result is the usual cause. Later results of an async call, which
    follow one with `status: "running"`, are legal.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Fix
    - Safe: a copy of the result that answers the call is dropped. The result of an unanswered
      call is moved to it, by `tool-result-missing`.
    - Unsafe: any other becomes text, marked as a tool's output.

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    - [Async tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/async-tools)
    """
    request, round = check.request, check.round
    for result in round.results:
        if result.id in round.calls or request.may_be_late(result, round):
            continue
        # A server call belongs to server-result-forged, and an unknown type may need this result.
        other = request.server_call(result.id)
        if other and (other.is_known or other.path < result.path):
            continue
        cause, hint = _diagnose(round, result, request.client_call(result.id))
        message = f"The result for {shown(result.id)} answers no call: {cause}."
        yield Problem(result.path, message, hint, subject=result.id, fix=_fix(request, result))


def _diagnose(round: Round, result: Block, call: Block | None) -> tuple[str, str]:
    if call is not None:
        when = "comes later" if call.path > result.path else "is in an earlier turn"
        return (
            f"its call, to {shown(call.name)}, {when}, at {dotted(call.path)}",
            "Keep one result for the call, in the user message right after it.",
        )
    if round.calls:
        first = next(iter(round.calls.values()))
        others = f" and {len(round.calls) - 1} more" if len(round.calls) > 1 else ""
        return (
            f"the turn before it calls {first.label}{others}",
            "Copy tool_use_id from the call that this answers, or remove the result.",
        )
    return (
        "the conversation holds no tool_use with that id",
        "Keep the assistant message that made the call, or remove the result with it. "
        "When you trim history, never cut between the two.",
    )


def _fix(request: Conversation, result: Block) -> Fix:
    call = request.call_index.call_of(result)
    if call is None:
        return fix_extra_result(result)
    results = request.call_index.results_of(call)
    first_after = bisect(results, call.path, key=lambda other: other.path)
    return fix_extra_result(result, results[first_after] if first_after < len(results) else None)
