from collections.abc import Iterator

from turnguard_rules.checks.fixes import fix_extra_result
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown
from turnguard_rules.model.vocabulary import TOOL_USE

HINT = "Remove it and answer only tool_use blocks. The real result opens the next response."


@rule("server-result-forged", Severity.ERROR, scope=Scope.ROUND)
def server_result_forged(check: RuleContext) -> Iterator[Problem]:
    """The client supplies the result of a server call.

    ## Why it matters
    Only the API runs server tools. It refuses a `tool_result` that names a server call.
    Worse, it can accept a made-up result block in the echoed reply, and silently cancel the
    call; seeing that takes the prior response.

    ## Bad
    ```json
    {"tools": [
      {"type": "web_search_20250305", "name": "web_search"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"},
        {"type": "tool_result", "tool_use_id": "srvtoolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"type": "web_search_20250305", "name": "web_search"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Fix
    - Unsafe: a `tool_result` becomes text, marked as a tool's output. A made-up result block is
      dropped.

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    - [vercel/ai#17391](https://github.com/vercel/ai/pull/17391)
    - [vellum-ai/vellum-assistant#40137](https://github.com/vellum-ai/vellum-assistant/issues/40137)
    """
    request, round, prior = check.request, check.round, check.prior
    for result in round.results:
        call = None if result.id in round.calls else request.server_call(result.id)
        if call and call.is_known:
            message = f"This tool_result answers the server call {call.label}, which the API runs."
            yield Problem(
                result.path, message, HINT, subject=result.id, fix=fix_extra_result(result)
            )

    # After any other stop reason, an unseen response may have delivered the result.
    if round is not request.last or prior.stop_reason != TOOL_USE or not prior.client_calls:
        return
    if not any(call.id in request.last.calls for call in prior.client_calls):
        return
    left_open = {call.id: call for call in prior.open_calls}
    for block in request.last.assistant:
        if block.is_server_result and block.id in left_open:
            yield Problem(
                block.path,
                f"The API left {shown(left_open[block.id].name)} ({shown(block.id)}) "
                "open and never sent this result, which can silently cancel the call.",
                HINT,
                subject=block.id,
                fix=Fix(
                    Safety.UNSAFE,
                    "Dropped the made-up result.",
                    [Remove(block.path)],
                    repeatable=False,
                ),
            )
