from collections.abc import Iterator

from turnguard_rules.checks.fixes import gather_results
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import dotted


@rule("tool-results-split", Severity.WARNING, Needs.HISTORY)
def tool_results_split(check: RuleContext) -> Iterator[Problem]:
    """The results for one turn lie in several user messages.

    ## Why it matters
    The API merges the messages, but the model learns from the pattern to stop calling tools
    in parallel. Some users also report a 400.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}},
        {"type": "tool_use", "id": "toolu_2", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_2", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}},
        {"type": "tool_use", "id": "toolu_2", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"},
        {"type": "tool_result", "tool_use_id": "toolu_2", "content": "4"}]}]}
    ```

    ## Fix
    - Safe: the results move to the turn's first message.

    ## Evidence
    - [Parallel tool use](https://platform.claude.com/docs/en/agents-and-tools/tool-use/parallel-tool-use)
    """
    request = check.request
    if len(request.last.user_messages) < 2:
        return
    answers = [pair for pair in request.last.pairs() if not request.is_late(pair[1])]
    for call, result in answers:
        first = answers[0][1].path[:2]
        if result.path[:2] != first:
            yield Problem(
                result.path,
                f"The result for {call.label} is in another message than the turn's first result.",
                f"Put all of the turn's results in one user message, {dotted(first)}.",
                subject=result.id,
                fix=gather_results(request.last),
            )
            return
