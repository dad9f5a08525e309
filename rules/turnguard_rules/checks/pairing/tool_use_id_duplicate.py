from collections.abc import Iterator

from turnguard_rules.checks.fixes import normal_json, renamed
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.vocabulary import TOOL_USE


@rule("tool-use-id-duplicate", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_use_id_duplicate(check: RuleContext) -> Iterator[Problem]:
    """Two calls share an id.

    ## Why it matters
    Results are paired by id, so the API refuses an id that one assistant turn uses twice.
    Stream code that appends a block on every update is the usual cause. An id reused in a
    later turn is a warning: the API has been seen to accept it.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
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
    - Safe: within a turn, a copy of a call is dropped, and a call that differs gets a new id.
      Results pair off in order.

    ## Evidence
    - [HKUDS/nanobot#4442](https://github.com/HKUDS/nanobot/issues/4442)
    - [An accepted reuse, recorded by pydantic-ai](https://github.com/pydantic/pydantic-ai/blob/4fda38988f2939fa6ea9cdefcf120693e10ef491/tests/cassettes/test_tool_search/test_cross_provider_capability_replay%5Bgoogle-gemini-3-flash-preview-anthropic-claude-sonnet-4-5%5D.yaml)
    """
    request, round = check.request, check.round
    by_id: dict[str, list[Block]] = {}
    for block in round.assistant:
        if block.id and block.is_call:
            by_id.setdefault(block.id, []).append(block)
    for calls in by_id.values():
        fix = _fix(request, calls) if len(calls) > 1 else None
        for call in calls[1:]:
            yield _problem(call, calls[0], Severity.ERROR, fix)
    ids = set(round.calls) if round is request.last else set()
    for older in (
        request.rounds[:-1] if ids and request.messages.mentions_any(ids, round.start) else ()
    ):
        for id in older.calls:
            if id in round.calls:
                yield _problem(round.calls[id], older.calls[id], Severity.WARNING)
                return


def _problem(call: Block, earlier: Block, severity: Severity, fix: Fix | None = None) -> Problem:
    return Problem(
        call.path,
        f"The call to {call.label} repeats the id of the call at {dotted(earlier.path)}.",
        "Keep each call once. If these are two calls, give each its own id and its own result.",
        severity,
        call.id,
        fix,
    )


def _fix(request: Conversation, calls: list[Block]) -> Fix | None:
    own = [call for call in calls if call.type == TOOL_USE]
    results = request.call_index.results_of((own or calls)[0])
    # Calls that look alike but each have a result of their own are separate calls.
    if len(set(map(normal_json, results))) < len(calls) and (copies := _copies(calls)):
        return Fix(Safety.SAFE, "Dropped the copy of the call.", [Remove(c.path) for c in copies])
    if len(calls) - len(own) > 1:
        return None
    # A server call keeps its id, because its result is bound to that id.
    edits = list(renamed(own, results, keep=1 if own == calls else 0))
    return Fix(Safety.SAFE, "Gave the call and its result an id of their own.", edits)


def _copies(calls: list[Block]) -> list[Block]:
    # A stream's first snapshot of a call has no input yet.
    with_input = {call.name for call in calls if call.data.get("input")}
    whole = [c for c in calls if c.data.get("input") or c.name not in with_input]
    kept = set({normal_json(call): call for call in reversed(whole)}.values())
    return [call for call in calls if call not in kept]
