from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.checks.tools.pending_tool_removed import calls_without_provider, provides
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import listed, shown
from turnguard_rules.model.tools import changed_tools
from turnguard_rules.model.vocabulary import TOOL_USE


@rule("tools-changed", Severity.ERROR, Needs.TOOLS | Needs.PRIOR)
def tools_changed(check: RuleContext) -> Iterator[Problem]:
    """The tool definitions changed in the middle of a turn.

    ## Why it matters
    A server call that is still open runs against the `tools` of the request that resumes it,
    so the API asks for the same list. In a loop of client tools only, a change is a warning:
    it is accepted, but drops the prompt cache and can give an empty reply. Order,
    `cache_control`, `eager_input_streaming`, a default spelled out, an added `defer_loading` tool
    and any change after the turn has ended are legal. Needs the prior response.

    ## After this response
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]}
    ```

    ## Bad
    ```json
    {"tools": [
      {"type": "web_search_20250305", "name": "web_search"},
      {"name": "stock", "input_schema": {"type": "object"}, "description": "New."}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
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

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    - [An accepted change in a client-only loop, recorded by the Go SDK](https://github.com/anthropics/anthropic-sdk-go/blob/b43f0d7a327fe3e30c302d773162669ab3bb4d26/toolrunner/testdata/cassettes/tool_runner_custom_handling.yaml)
    """
    request, prior = check.request, check.prior
    if prior.tools is None or request.tools is None or prior.tools.key == request.tools.key:
        return
    waiting = [call for call in prior.open_calls if call.id in request.last.open_calls]
    is_answering = any(request.last.pairs()) and prior.stop_reason == TOOL_USE
    is_resuming = not request.last.user_messages and prior.stop_reason == "pause_turn"
    if not (waiting or is_answering or is_resuming):
        return
    unserved = list(calls_without_provider(request))
    changed = [
        str(change)
        for change in changed_tools(prior.tools, request.tools)
        # One mistake, one finding: a lost provider belongs to pending-tool-removed.
        if not (change.verb == "removed" and any(provides(change.tool, c) for c in unserved))
    ]
    if not changed:
        return
    if waiting:
        call = waiting[0]
        yield Problem(
            ("tools",),
            f"The tools changed while the server call {shown(call.name)} "
            f"({shown(call.id)}) is open: {listed(changed)}.",
            "Send the same `tools` as the request that opened the call until the turn has ended.",
        )
    else:
        yield Problem(
            ("tools",),
            f"The tools changed in the middle of a tool loop: {listed(changed)}.",
            "Keep `tools` the same until the turn has ended. To stop tool calls, set tool_choice "
            "to none instead.",
            Severity.WARNING,
        )
