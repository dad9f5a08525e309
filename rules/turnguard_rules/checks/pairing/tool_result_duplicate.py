from collections import Counter
from collections.abc import Iterator

from turnguard_rules.checks.fixes import fix_extra_result
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import dotted


@rule("tool-result-duplicate", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_result_duplicate(check: RuleContext) -> Iterator[Problem]:
    """One user turn holds two results for the same call.

    ## Why it matters
    The API takes one result for each call. Two usually mean that an error handler and the
    normal path both answered.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Timed out."},
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Fix
    - Safe: a copy of the first result is dropped.
    - Unsafe: a result that differs becomes text, marked as a tool's output.

    ## Evidence
    - [sipeed/picoclaw#1793](https://github.com/sipeed/picoclaw/issues/1793)
    """
    round = check.round
    if len(round.results) < 2:
        return
    first: dict[str, Block] = {}
    calls: Counter[str] = Counter()
    for result in round.results:
        earlier = first.setdefault(result.id, result)
        if earlier is not result and not check.request.is_late(result):
            call = round.calls.get(result.id, result)
            calls = calls or Counter(block.id for block in round.assistant if block.is_call)
            yield Problem(
                result.path,
                f"{call.label} is answered twice; the first result is at {dotted(earlier.path)}.",
                "Keep one tool_result for the call. Merge their content if both matter.",
                subject=result.id,
                # Two calls with one id may have one result each.
                fix=fix_extra_result(result, earlier) if calls[result.id] < 2 else None,
            )
