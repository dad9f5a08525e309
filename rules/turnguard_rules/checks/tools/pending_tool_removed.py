from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import MAX_CARRIED_CALLS
from turnguard_rules.model.shape import as_list, as_object, as_text
from turnguard_rules.model.tools import Tool
from turnguard_rules.model.vocabulary import CODE_CALLS, MCP_CALL, MCP_TOOLSET, PROVIDERS


@rule("pending-tool-removed", Severity.ERROR, Needs.TOOLS)
def pending_tool_removed(check: RuleContext) -> Iterator[Problem]:
    """An open server call has no tool left to run it.

    ## Why it matters
    The API runs a deferred server call at the start of the next request, with that request's
    `tools`. Follow-ups built from the client's own tools lose it. For an MCP call this is a
    warning.

    ## Bad
    ```json
    {"tools": [{"name": "stock", "input_schema": {"type": "object"}}],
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
    """
    for call in calls_without_provider(check.request):
        is_mcp = call.type == MCP_CALL
        needs = (
            "its mcp_toolset and mcp_servers entry"
            if is_mcp
            else f"the {PROVIDERS[call.name]}* tool"
        )
        yield Problem(
            ("tools",),
            f"The server call {call.label} is still open, but the request lacks {needs}.",
            "Send the same `tools` as the request that opened the call until the turn has ended.",
            Severity.WARNING if is_mcp else Severity.ERROR,
            call.id,
        )


def calls_without_provider(request: Conversation) -> Iterator[Block]:
    if request.is_thread and (not request.fields.get("tools") or request.has_unlisted_tools):
        return  # The thread keeps its tools.
    if not request.waiting:
        return
    servers = {
        as_text(as_object(s).get("name")) for s in as_list(request.fields.get("mcp_servers"))
    }
    for call in request.waiting[:MAX_CARRIED_CALLS]:
        if call.type == MCP_CALL:
            reachable = request.is_thread or as_text(call.data.get("server_name")) in servers
        elif call.name in PROVIDERS:
            reachable = True
        else:
            continue
        if not (reachable and any(provides(tool, call) for tool in request.available_tools)):
            yield call


def provides(tool: Tool, call: Block) -> bool:
    if call.type == MCP_CALL:
        return tool.type == MCP_TOOLSET and tool.mcp_server == call.data.get("server_name")
    if call.name in CODE_CALLS:
        return tool.may_run_code
    return tool.name == call.name if tool.is_unknown else tool.type.startswith(PROVIDERS[call.name])
