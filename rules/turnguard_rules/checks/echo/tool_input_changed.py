from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import listed, shown
from turnguard_rules.model.turn import argument_digests
from turnguard_rules.turns.echo import Echo


@rule("tool-input-changed", Severity.WARNING, Needs.PRIOR)
def tool_input_changed(check: RuleContext) -> Iterator[Problem]:
    """A call is echoed without the arguments that the model gave it.

    ## Why it matters
    The API accepts the echo, but the tool has most likely run on the wrong arguments, and the
    model now believes that it sent them. The usual cause is stream code that parses each
    `partial_json` fragment alone, or keeps the empty `input` of `content_block_start`. Added
    defaults and dropped empty arguments are only a note, under `assistant-content-changed`. Claude
    Code rewrites arguments in healthy use, so from it only an emptied input is a warning. Needs
    the prior response.

    ## After this response
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Evidence
    - [Streaming messages](https://platform.claude.com/docs/en/build-with-claude/streaming)
    """
    request = check.request
    if not check.prior.client_calls or not (echo := Echo.of(request, check.prior)):
        return
    for match in echo.with_lost_arguments():
        call, given = match.block, match.sent.arguments
        echoed = argument_digests(call, request.digest)
        if not echoed:
            yield Problem(
                (*call.path, "input"),
                f"The model gave the call to {call.label} an input, but it is echoed with none, "
                "so the tool has probably run without its arguments.",
                "Join a call's partial_json fragments before you parse them, and keep the result "
                "as its `input`.",
                subject=call.id,
            )
            continue
        others = [shown(name) for key, name in echoed.items() if key not in given]
        how = f"it differs in {listed(others)}" if others else "an argument is missing"
        is_claude_code = request.headers and request.headers.from_claude_code
        yield Problem(
            (*call.path, "input"),
            f"The call to {call.label} is echoed with other input than the model gave: {how}. "
            "The tool may have run on the wrong arguments.",
            "Run and echo the `input` as it came. Do not change it in place, and keep the "
            "fragments of parallel calls apart by their index.",
            Severity.NOTE if is_claude_code else None,
            call.id,
        )
