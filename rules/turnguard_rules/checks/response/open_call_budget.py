from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source


@rule("open-call-budget", Severity.WARNING, Needs.REPLY, source=Source.MODEL)
def open_call_budget(check: RuleContext) -> Iterator[Problem]:
    """A server call has stayed open for too many round trips, or too long.

    ## Why it matters
    Code that calls your tools in a loop costs one request a call, and nothing in the API
    stops it. The budget is 100 round trips or 15 minutes; the settings `max_round_trips` and
    `max_open_time` change it.

    ## Bad
    The response, when `srvtoolu_1` has spent its budget:
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_2", "name": "stock", "input": {},
       "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1", "content": {}}]}
    ```

    ## Evidence
    - [Programmatic tool calling](https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling)
    - The budget is our own advice.
    """
    reply = check.reply
    max_trips, max_seconds = check.policy.max_round_trips, check.policy.max_open_seconds
    now = reply.request.now
    for call in reply.open_calls:
        wait = reply.turn.waits[call.id]
        seconds = now - wait.since if now is not None and wait.since is not None else 0
        if wait.round_trips > max_trips:
            spent = f"{wait.round_trips} round trips, past the budget of {max_trips}"
        elif seconds > max_seconds:
            spent = f"{seconds:.0f} s, past the budget of {max_seconds:g} s"
        else:
            continue
        yield Problem(
            reply.path_of(call),
            f"The server call {call.label} has been open for {spent}.",
            "Give the loop a limit. To end the code, answer its calls with is_error: true.",
            subject=call.id,
        )
