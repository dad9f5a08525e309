from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.vocabulary import FINISHED


@rule("server-call-unresolved", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def server_call_unresolved(check: RuleContext) -> Iterator[Problem]:
    """A response ends the turn with a server call still open.

    ## Why it matters
    The call never ran, so the answer was written without it. The next user message will be
    refused while the call stays in the history.

    ## Bad
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
      {"type": "text", "text": "Four."}]}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
      {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
      {"type": "text", "text": "Four."}]}
    ```

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    """
    reply = check.reply
    if reply.turn.stop_reason not in FINISHED:
        return
    for call in reply.open_calls:
        yield Problem(
            reply.path_of(call),
            f"The turn ended with {reply.turn.stop_reason}, but the server call "
            f"{call.label} has no result.",
            "Treat the call as not done, and remove it from the history before the next user turn.",
            subject=call.id,
        )
