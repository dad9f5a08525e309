from collections import defaultdict
from collections.abc import Iterator, Mapping

from turnguard_rules.checks.fixes import dropped, insert_results, is_list_item, new_message
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Edit, Fix, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Object, as_object, shown
from turnguard_rules.model.vocabulary import (
    INTERRUPTED,
    PAUSED,
    SERVER_ID_PREFIXES,
    TOOL_RESULT,
    VALID_ID,
)

# This text must claim neither success nor failure, and must not invite a second run.
UNKNOWN_OUTCOME = (
    "No result was recorded for this call, so its outcome is unknown. The tool may have run."
)


@rule("tool-result-missing", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_result_missing(check: RuleContext) -> Iterator[Problem]:
    """A tool call has no result in the next user turn.

    ## Why it matters
    The API refuses every request that holds an unanswered call, so the conversation stays
    dead until the history is mended. It usually follows an interrupted tool, an exception in
    the loop, or a reply cut off by `max_tokens`. Results may come in any order. With
    `resumption`, a final assistant turn that is being resumed needs none.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": "Never mind."}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Cancelled.",
         "is_error": true}]}]}
    ```

    ## Fix
    - Safe: a result that lies elsewhere in the history moves to its call.
    - Unsafe: otherwise an error result says that the outcome is unknown, and that the tool may
      have run. A call with a server call's id is dropped, never answered.

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    """
    request, round = check.request, check.round
    answered = {result.id for result in round.results}
    unanswered = [call for call in round.owed.values() if call.id not in answered]
    if not unanswered or _is_resumed(check):
        return
    strays = [r for r in round.results if r.id not in round.calls and not request.is_late(r)]
    malformed = _malformed_message(round)
    cause = malformed or (
        "the next user turn does not answer it"
        if round.user_messages
        else "no user turn follows it"
    )
    # Without the prior response, this may be a pause that needs no result.
    is_unsure = request.resumption and not round.user_messages and not check.prior.stop_reason
    severity = Severity.WARNING if is_unsure else Severity.ERROR
    # A malformed message may contain the real result, and a pause needs no result.
    fixes = {} if malformed or is_unsure else _fixes_for(request, round, unanswered)
    for place, call in enumerate(unanswered):
        wrong_id = shown(strays[place].id) if place < len(strays) else None
        why = f"the next user turn answers {wrong_id} instead" if wrong_id else cause
        message = f"The call to {call.label} has no tool_result: {why}."
        yield Problem(call.path, message, _hint(call), severity, call.id, fixes.get(call))


def _is_resumed(check: RuleContext) -> bool:
    if check.round.user_messages or not check.request.resumption:
        return False
    # After a pause that gave no token, the SDKs continue with resumption disabled.
    return check.request.resumption == "enabled" or check.prior.stop_reason in PAUSED | INTERRUPTED


def _malformed_message(round: Round) -> str | None:
    for message in round.messages:
        content = as_object(message.data).get("content")
        if message.role == "tool":
            return f"messages.{message.index} has the role tool, which this API does not have"
        is_flat = isinstance(content, list) and all(isinstance(item, dict) for item in content)
        if message.role == "user" and not (is_flat or isinstance(content, str)):
            return f"the content of messages.{message.index} is not a flat list of blocks"
    return None


def _hint(call: Block) -> str:
    if call.id.startswith(SERVER_ID_PREFIXES):
        return (
            "That is the id of a server call, which the API answers. Send the block back with "
            "the type that it came with, and do not answer it."
        )
    id = f"tool_use_id {call.id}" if VALID_ID.fullmatch(call.id) else "the call's id, once mended,"
    return (
        f"Send a tool_result with {shown(id)} in the user message right after the call. "
        "If the tool failed or never ran, say so with is_error: true."
    )


def _fixes_for(request: Conversation, round: Round, calls: list[Block]) -> dict[Block, Fix]:
    """Returns a fix for each call. Calls that are fixed in the same way share one fix."""
    found = {call: result for call in calls if (result := _stray_result(request, call))}
    lost = [call for call in calls if call not in found]
    of_server = dict.fromkeys(call for call in lost if call.id.startswith(SERVER_ID_PREFIXES))
    placeholders = {call: _placeholder_result(call) for call in lost if call not in of_server}

    move = Fix(Safety.SAFE, "Moved the call's result to follow it.", _add_results(round, found))
    drop = Fix(Safety.UNSAFE, "Dropped the server call.", dropped(request, of_server))
    summary = "Added an error result that says the outcome is unknown."
    fill = Fix(Safety.UNSAFE, summary, _add_results(round, placeholders), last_resort=True)
    return (
        dict.fromkeys(found, move)
        | dict.fromkeys(of_server, drop)
        | dict.fromkeys(placeholders, fill)
    )


def _stray_result(request: Conversation, call: Block) -> Block | None:
    # Without an id, nothing shows that a result in another turn is this call's.
    return next(iter(request.call_index.results_of(call)), None) if call.id else None


def _placeholder_result(call: Block) -> Object:
    result = {"type": TOOL_RESULT, "tool_use_id": call.id, "content": UNKNOWN_OUTCOME}
    return result | {"is_error": True} | ({"toolset_name": call.toolset} if call.toolset else {})


def _add_results(round: Round, results: Mapping[Block, Block | Object]) -> list[Edit]:
    """Returns edits that add the results, in a new user message if one was lost between replies."""
    answered = [int(call.path[1]) for call, _ in round.pairs() if is_list_item(call)]
    last = round.assistant_messages[-1].index if round.assistant_messages else -1
    joined_from = min([*answered, last]) if round.user_messages else last + 1
    by_message: defaultdict[int, list[Block | Object]] = defaultdict(list)
    for call, result in results.items():
        index = int(call.path[1]) if is_list_item(call) else -1
        by_message[min(index, joined_from)].append(result)
    edits = []
    for index, blocks in by_message.items():
        is_joined = index == joined_from
        edits += (
            insert_results(round, blocks) if is_joined else new_message(index + 1, "user", blocks)
        )
    return edits
