from collections.abc import Iterator

from turnguard_rules.checks.fixes import set_container
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.edit import Fix, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown


@rule("container-changed", Severity.ERROR, Needs.TOOLS | Needs.PRIOR)
def container_changed(check: RuleContext) -> Iterator[Problem]:
    """Paused code is resumed in a different container.

    ## Why it matters
    Code that called your tool is waiting in the container that ran it, and no other can take
    the result. With no code waiting this is a warning. Needs the prior response.

    ## After this response
    ```json
    {"stop_reason": "tool_use",
     "container": {"id": "container_1"},
     "content": [
      {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}},
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {},
       "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}]}
    ```

    ## Bad
    ```json
    {"tools": [
      {"type": "code_execution_20260120", "name": "code_execution"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "container": "container_2",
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
    - Unsafe: while code waits, the id is replaced with the prior response's.

    ## Evidence
    - [Programmatic tool calling](https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling)
    """
    request, prior = check.request, check.prior
    if prior.container_id is None:
        return
    # An absent id belongs to container-missing.
    if request.container_id is None or request.container_id == prior.container_id:
        return
    before, now = shown(prior.container_id), shown(request.container_id)
    hint = f'Send "container": "{before}", the id from the previous response.'
    if request.resumes_code:
        call = (request.waiting_code or request.answered_code_calls)[0]
        message = f"{call.label} is waiting in {before}, not in {now}."
        edits = set_container(request, prior.container_id)
        fix = Fix(Safety.UNSAFE, "Named the container in which the code waits.", edits)
        yield Problem(("container",), message, hint, fix=fix)
    else:
        message = f"The conversation's files are in {before}, but the request names {now}."
        yield Problem(("container",), message, hint, Severity.WARNING)
