from collections.abc import Iterator

from turnguard_rules.checks.fixes import set_container
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.edit import Fix, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown

HINT_WITHOUT_ID = "Send the previous response's container.id as `container`."


@rule("container-missing", Severity.ERROR, Needs.TOOLS)
def container_missing(check: RuleContext) -> Iterator[Problem]:
    """The request drops the container that code runs in.

    ## Why it matters
    Code that called your tool waits in its container, and only the id leads back to it. Newer
    web tools run code too, so a container can appear that you never asked for. Once the code
    has finished this is a warning: the next code runs in a fresh container, without the
    files.

    ## Bad
    ```json
    {"tools": [
      {"type": "code_execution_20260120", "name": "code_execution"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {},
         "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"type": "code_execution_20260120", "name": "code_execution"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "container": "container_1",
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {},
         "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Fix
    - Safe: while code waits, the id is restored from the prior response, if that is known.

    ## Evidence
    - [Programmatic tool calling](https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling)
    - [anthropics/anthropic-sdk-python#1801](https://github.com/anthropics/anthropic-sdk-python/issues/1801)
    """
    request = check.request
    # A retry that redeems a fallback credit must repeat its request as it was.
    if request.container_id is not None or request.fields.get("fallback_credit_token"):
        return
    known = check.prior.container_id
    hint = f'Send "container": "{shown(known)}".' if known else HINT_WITHOUT_ID
    restored = set_container(request, known) if known else None
    fix = Fix(Safety.SAFE, "Restored the container's id.", restored) if restored else None
    if answered := request.answered_code_calls:
        message = (
            f"Code is waiting for the result of {answered[0].label}, but no container is named."
        )
        yield Problem(("container",), message, hint, fix=fix)
    elif known and request.waiting_code:
        message = (
            f"The server call {request.waiting_code[0].label} is open, but no container is named."
        )
        yield Problem(("container",), message, hint, fix=fix)
    elif known and request.may_run_code:
        message = "The previous response's container is not named, so its files and state are lost."
        yield Problem(("container",), message, hint, Severity.WARNING)
