from collections.abc import Iterator

from turnguard_rules.checks.pairing.answering import fixes_for
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import as_object, shown
from turnguard_rules.model.vocabulary import INTERRUPTED, PAUSED, SERVER_ID_PREFIXES, VALID_ID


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
    misshapen = _misshapen(round)
    cause = misshapen or (
        "the next user turn does not answer it"
        if round.user_messages
        else "no user turn follows it"
    )
    # Without the prior response, this may be a pause that needs no result.
    is_unsure = request.resumption and not round.user_messages and not check.prior.stop_reason
    severity = Severity.WARNING if is_unsure else Severity.ERROR
    # A malformed message may contain the real result, and a pause needs no result.
    fixes = {} if misshapen or is_unsure else fixes_for(request, round, unanswered)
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


def _misshapen(round: Round) -> str | None:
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
