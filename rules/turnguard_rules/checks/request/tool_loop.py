from collections.abc import Iterator
from itertools import islice, takewhile

from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import shown
from turnguard_rules.model.tool_loop import LoopStep, answered_calls

MAX_CYCLE_LENGTH = 4
# Counting stops here, so that a long loop costs no more than a short one.
MAX_COUNTED = 100


@rule("tool-loop", Severity.WARNING, source=Source.MODEL)
def tool_loop(check: RuleContext) -> Iterator[Problem]:
    """The model repeats the same call and gets the same answer.

    ## Why it matters
    Every request of such a loop is legal, and nothing in the API ends it. It is a loop when one
    call gets the same error 4 times running, or the same result 10 times, or when a cycle of up to
    four steps repeats that often. The settings `max_same_errors` and `max_same_results` change the
    numbers. A result that starts like an error counts as one, even without `is_error`. Polling
    whose result changes is progress.

    `--rule tool-loop=block` makes it a circuit breaker. A user message of its own after the
    results lets the conversation go on. On a thread, the earlier steps must have been seen.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Error: no item"}]},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_2", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_2", "content": "Error: no item"}]},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_3", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_3", "content": "Error: no item"}]},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_4", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_4", "content": "Error: no item"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Error: no item"}]}]}
    ```

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    - The limits are our own advice.
    """
    request, policy, last = check.request, check.policy, check.request.last
    if not last.results or last.results[-1].path[1] != last.user_messages[-1].index:
        return
    recent = list(islice(request.steps(), MAX_CYCLE_LENGTH + 1))
    if not recent:
        return
    most = max(MAX_COUNTED, policy.max_same_errors, policy.max_same_results)
    for key in recent[0].failed:
        if (times := _failures(key, request, most)) >= policy.max_same_errors:
            call = _call(request, key)
            yield _problem(call, f"{_called(call, times, most)} and the same error.")
            return
    for length in range(1, len(recent)):
        if recent[length] != recent[0]:
            continue
        cycle = recent[:length]
        times = _repeats(cycle, request, most)
        has_failed = any(step.failed for step in cycle)
        if times >= (policy.max_same_errors if has_failed else policy.max_same_results):
            call = _call(request, recent[0].calls[0])
            if length == 1:
                yield _problem(call, f"{_called(call, times, most)} and the same result.")
            else:
                message = (
                    f"A cycle of {length} steps, which ends in {shown(call.name)}, has run "
                    f"{_times(times, most)} in a row with the same inputs and the same results."
                )
                yield _problem(call, message, subject=min(min(step.calls) for step in cycle))
            return


def _failures(key: str, request: Conversation, most: int) -> int:
    return len(list(takewhile(lambda step: key in step.failed, islice(request.steps(), most))))


def _repeats(cycle: list[LoopStep], request: Conversation, most: int) -> int:
    steps = enumerate(islice(request.steps(), most * len(cycle)))
    matching = takewhile(lambda pair: pair[1] == cycle[pair[0] % len(cycle)], steps)
    return len(list(matching)) // len(cycle)


def _call(request: Conversation, key: str) -> Block:
    return answered_calls(request.last, request.digest)[key][0]


def _times(times: int, most: int) -> str:
    return f"{times} times" if times < most else f"at least {times} times"


def _called(call: Block, times: int, most: int) -> str:
    return f"{shown(call.name)} has been called {_times(times, most)} in a row with the same input"


def _problem(call: Block, message: str, subject: str = "") -> Problem:
    return Problem(
        call.path,
        message,
        "Stop the loop, or add a user message that tells the model what to do instead. Make the "
        "tool's answer say what to change, and give the loop a limit.",
        subject=subject or call.name,
    )
