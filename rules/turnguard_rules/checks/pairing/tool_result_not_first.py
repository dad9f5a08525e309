from collections.abc import Iterator

from turnguard_rules.checks.fixes import gather_results
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Round


@rule("tool-result-not-first", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_result_not_first(check: RuleContext) -> Iterator[Problem]:
    """Another block comes before a result in the user turn.

    ## Why it matters
    Results must open the user turn. The API reports this as a missing result, although the
    result is there. Consecutive user messages are one turn, so a reminder in a message of its
    own counts too.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "text", "text": "Be brief."},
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
    - Safe: the results move to the start of the user turn.

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    """
    round = check.round
    # With no call at all, reordering cannot help, and tool-result-orphan reports it.
    if not (round.non_results and round.calls):
        return
    first = round.non_results[0]
    for result in round.results:
        if result.path > first.path and not check.request.may_be_late(result, round):
            yield _problem(round, first, result)
            break


def _problem(round: Round, first: Block, result: Block) -> Problem:
    call = round.calls.get(result.id, result)
    if round.open_calls:
        hint = "Send only tool_result blocks while a server call is open; put any text inside one."
    else:
        hint = "Move every tool_result to the start of the user turn."
    return Problem(
        first.path,
        f"This {first.type} block comes before the result for {call.label}, so the API will "
        "report that result as missing.",
        hint,
        subject=result.id,
        fix=gather_results(round),
    )
