from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import as_object, as_text, shown


@rule("server-tool-error", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def server_tool_error(check: RuleContext) -> Iterator[Problem]:
    """A server tool returned an error.

    ## Why it matters
    A server tool's failure comes inside a 200, as a result block, and the model answers
    without it. Code that waits only for a result to arrive takes it for a success.

    ## Bad
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
      {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1",
       "content": {"type": "web_search_tool_result_error", "error_code": "unavailable"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
      {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}]}
    ```

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    """
    reply = check.reply
    calls = reply.request.last.open_calls | {b.id: b for b in reply.blocks if b.is_call}
    for result in reply.blocks:
        if not result.is_server_result:
            continue
        content = as_object(result.data.get("content"))
        if as_text(content.get("type")).endswith("_error") or result.data.get("is_error") is True:
            code = as_text(content.get("error_code"))
            yield Problem(
                reply.path_of(result),
                f"The server call {calls.get(result.id, result).label} failed"
                + (f" with {shown(code)}." if code else "."),
                "Check the result's content before you rely on the answer. Keep the block in the "
                "history: it closes the call.",
                subject=result.id,
            )
