from bisect import bisect
from collections.abc import Iterator
from operator import attrgetter

from turnguard_rules.checks.fixes import dropped
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Move, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import shown


@rule("server-result-orphan", Severity.ERROR, scope=Scope.ROUND)
def server_result_orphan(check: RuleContext) -> Iterator[Problem]:
    """A server result has no call before it in the same turn.

    ## Why it matters
    A server result may open a later message than its call, but only while the assistant's
    turn goes on. A user message stored between the two, or a pruned call, cuts it loose.

    ## Bad
    ```json
    {"tools": [{"type": "web_search_20250305", "name": "web_search"}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}]},
      {"role": "user", "content": "Thanks."}]}
    ```

    ## Good
    ```json
    {"tools": [{"type": "web_search_20250305", "name": "web_search"}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}]},
      {"role": "user", "content": "Thanks."}]}
    ```

    ## Fix
    - Safe: the result moves to follow its call, if that has no other. Where text beside results
      parted them, `sibling-text` moves the text instead.
    - Unsafe: otherwise it is dropped.

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    - [anthropics/claude-code#89348](https://github.com/anthropics/claude-code/issues/89348)
    """
    request, round = check.request, check.round
    if not round.unmatched_server_results:
        return
    orphans = [r for r in round.unmatched_server_results if _is_orphan(request, round, r)]
    if not orphans:
        return
    moves = {result: fix for result in orphans if (fix := _to_its_call(request, result))}
    lost = dropped(request, (result for result in orphans if result not in moves))
    drop = Fix(Safety.UNSAFE, "Dropped the server result.", lost, last_resort=True)
    for result in orphans:
        call = request.server_call(result.id)
        if call is None:
            cause = "the history holds no such call"
        elif call.path > result.path:
            cause = f"its call comes later, at {dotted(call.path)}"
        else:
            cause = f"a user message ended the turn after its call at {dotted(call.path)}"
        yield Problem(
            result.path,
            f"The {result.type} for {shown(result.id)} has no call in its turn: {cause}.",
            "Keep the reply's blocks together and in order, or remove the call and result both.",
            subject=result.id,
            fix=moves.get(result, drop),
        )


def _is_orphan(request: Conversation, round: Round, result: Block) -> bool:
    call = request.server_call(result.id)
    turn_start = ("messages", round.turn_start)
    if not result.is_known or (call and turn_start <= call.path < result.path):
        return False
    # The call may be in a part of this turn that a thread hides or a summary replaces.
    if request.is_thread and round.turn_start == 0:
        return False
    return not (request.compaction and request.compaction.path >= turn_start)


def _to_its_call(request: Conversation, result: Block) -> Fix | None:
    call = request.call_index.call_of(result)
    if not call or request.is_compacted(call.path):
        return None
    results = request.call_index.results_of(call)
    # A result after the call takes precedence over a result before it.
    if result is not results[-1 if result.path < call.path else 0]:
        return None
    # If text beside results ended the turn, the fix of sibling-text applies instead. The API may
    # have sent this very result in reply to that fix, which must then be repeated.
    after_turn = bisect(request.rounds, call.path[1], key=attrgetter("turn_start"))
    if result.path > call.path and request.rounds[after_turn - 1].results:
        return None
    move = Move(result.path, (*call.path[:-1], int(call.path[-1]) + 1))
    return Fix(Safety.SAFE, "Moved the result to follow its call.", [move], last_resort=True)
