from collections.abc import Iterator

from turnguard_rules.conversation import Conversation
from turnguard_rules.finding import Group, Problem, Severity, rule
from turnguard_rules.shape import shown
from turnguard_rules.turn import Turn


@rule("tool-result-missing", Severity.ERROR, Group.PAIRING)
def tool_result_missing(request: Conversation, prior: Turn | None) -> Iterator[Problem]:
    """A tool call has no result in the next user turn.

    ## Why it matters
    The API refuses every request that holds an unanswered call, so the conversation stays
    dead until the history is mended. It usually follows an interrupted tool, an exception in
    the loop, or a reply cut off by `max_tokens`. Results may come in any order.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": "Never mind."}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Cancelled.",
         "is_error": true}]}]}
    ```

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    - Recorded API traffic.
    """
    for round in request.new_rounds:
        answered = {result.id for result in round.results}
        unanswered = [call for call in round.owed.values() if call.id not in answered]
        if not unanswered:
            continue
        strays = [r for r in round.results if r.id not in round.calls and not request.is_late(r)]
        if strays:
            cause = f"the next user turn answers {shown(strays[0].id)} instead"
        elif round.user_messages:
            cause = "the next user turn does not answer it"
        else:
            cause = "no user turn follows it"
        for call in unanswered:
            yield Problem(
                call.path,
                f"The call to {call.label} has no tool_result: {cause}.",
                f"Send a tool_result with tool_use_id {shown(call.id)} in the user message right "
                "after the call. If the tool failed or never ran, say so with is_error: true.",
                subject=call.id,
            )
