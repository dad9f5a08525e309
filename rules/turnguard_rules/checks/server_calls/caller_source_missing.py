from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import as_text, shown


@rule("caller-source-missing", Severity.ERROR, scope=Scope.ROUND)
def caller_source_missing(check: RuleContext) -> Iterator[Problem]:
    """A call made from code names a code execution call that is gone.

    ## Why it matters
    `caller.tool_id` points at the server call whose code made this one. Pruning the code
    execution blocks while keeping their calls breaks the reference.

    ## Bad
    ```json
    {"tools": [
      {"type": "code_execution_20260120", "name": "code_execution"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "container": "container_1",
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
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
    - Unsafe: `caller` is dropped, so the call reads as one that the model made itself.

    ## Evidence
    - [vercel/ai#12504](https://github.com/vercel/ai/issues/12504)
    """
    request, round = check.request, check.round
    if request.is_thread or request.compaction:
        return  # The source may be in history that the request does not show.
    for call in (*round.calls.values(), *round.server_calls):
        if "caller" not in call.data or not (call.from_code and call.is_call):
            continue
        if round.fallback and call.path < round.fallback.path:
            continue  # The client had to drop the unfinished code, and keep its finished calls.
        source_id = as_text(call.caller.get("tool_id"))
        source = request.server_call(source_id)
        if source_id and (source is None or source.path > call.path):
            yield Problem(
                call.path,
                f"The call to {call.label} was made by the code in {shown(source_id)}, "
                "which is not in the history before it.",
                "Keep that server_tool_use block, or remove it with every call that it made.",
                subject=call.id,
                fix=Fix(
                    Safety.UNSAFE, "Dropped the call's caller.", [Remove((*call.path, "caller"))]
                ),
            )
