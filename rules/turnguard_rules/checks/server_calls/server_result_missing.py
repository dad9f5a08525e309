from collections.abc import Iterator

from turnguard_rules.checks.fixes import drop_open_calls
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import dotted


@rule("server-result-missing", Severity.ERROR, scope=Scope.ROUND)
def server_result_missing(check: RuleContext) -> Iterator[Problem]:
    """A new user turn follows a server call that has no result.

    ## Why it matters
    A server call may stay open across responses, but only until the assistant's turn ends.
    This happens when `pause_turn` is taken for a stop, or when a store keeps the call and
    loses the result that arrived in a later response.

    ## Bad
    ```json
    {"tools": [{"type": "web_search_20250305", "name": "web_search"}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}]},
      {"role": "user", "content": "Continue."}]}
    ```

    ## Good
    ```json
    {"tools": [{"type": "web_search_20250305", "name": "web_search"}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}]}]}
    ```

    ## Fix
    - Unsafe: the call is dropped. A server result is never made up. One that lies in a later
      turn is moved to its call first, by `server-result-orphan`.

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    """
    round = check.round
    if round.results or not round.non_results:
        return
    fix = drop_open_calls(check.request, round)
    for call in round.open_calls.values():
        if check.request.is_thread or call.path >= ("messages", round.start):
            hint = (
                "If the reply stopped with pause_turn, resume it with no new user message. "
                "If its result did arrive, keep that block. Otherwise remove the call."
            )
        else:
            hint = (
                "Its result came at the start of a later response: keep that block in the "
                "history as the API sent it. If it is lost, remove the call."
            )
        yield Problem(
            call.path,
            f"The server call {call.label} has no result, and "
            f"{dotted(round.non_results[0].path[:2])} ends the turn.",
            hint,
            subject=call.id,
            fix=fix,
        )
