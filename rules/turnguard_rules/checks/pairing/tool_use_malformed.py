import json
from collections.abc import Iterator

from turnguard_rules.checks.fixes import is_list_item, renamed
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Original, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import Json, shown
from turnguard_rules.model.vocabulary import MAX_CALL_NAME_LENGTH, TOOL_USE, VALID_ID


@rule("tool-use-malformed", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_use_malformed(check: RuleContext) -> Iterator[Problem]:
    """A call's id, name or input has a form that the API refuses.

    ## Why it matters
    An id may hold only letters, digits, `_` and `-`, and `input` must be an object. Histories
    made by another provider break the first; storing `input` as a JSON string breaks the
    second. An id needs no `toolu_` prefix, and for another vendor's model its form is a note.
    A name has 1 to 200 characters: a reply that was garbled can leave its whole input there.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "call|1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "call|1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "call_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "call_1", "content": "4"}]}]}
    ```

    ## Fix
    - Safe: the id is rewritten in the call and in its result. An object's JSON text is parsed,
      and no input becomes `{}`.
    - Unsafe: any other input is put in an object, under the key `input`. A name is cut, or
      set to `unknown`.

    ## Evidence
    - [earendil-works/pi#9048](https://github.com/earendil-works/pi/issues/9048)
    - [anthropics/claude-code#23681](https://github.com/anthropics/claude-code/issues/23681)
    """
    for call in check.round.calls.values():
        if not VALID_ID.fullmatch(call.id):
            yield Problem(
                call.path,
                f"The id of the call to {call.label} is not made of letters, digits, _ and -.",
                "Rewrite the id in the same way in the call and in its tool_result.",
                subject=call.id,
                fix=_with_new_id(check, call),
                claude_only=True,
            )
        if not isinstance(call.data.get("input"), dict):
            yield Problem(
                call.path,
                f"The input of the call to {call.label} is not a JSON object.",
                "Send the parsed object, not its JSON text, and {} when there are no arguments.",
                subject=call.id,
                fix=_with_object_input(call),
            )
        if is_list_item(call) and (
            call.data.get("name") == "" or len(call.name) > MAX_CALL_NAME_LENGTH
        ):
            edit = Replace((*call.path, "name"), call.name[:MAX_CALL_NAME_LENGTH] or "unknown")
            yield Problem(
                edit.path,
                f"The name of the call {shown(call.id)} has {len(call.name)} characters, "
                f"and the API takes 1 to {MAX_CALL_NAME_LENGTH}.",
                "Give it the name of the tool that was meant, or drop it with its result.",
                subject=call.id,
                fix=Fix(Safety.UNSAFE, "Gave the call a name that the API takes.", [edit]),
                claude_only=True,
            )


def _with_new_id(check: RuleContext, call: Block) -> Fix | None:
    if not is_list_item(call):
        return None
    calls, results = [call], check.request.call_index.results_of(call)
    if not call.id:
        # Calls that share a non-empty id are separated by tool-use-id-duplicate.
        calls = [b for b in check.round.assistant if b.type == TOOL_USE and not b.id]
        results = [result for result in check.round.results if not result.id]
    edits = list(renamed(calls, results))
    return Fix(Safety.SAFE, "Rewrote the id in the call and in its result.", edits)


def _with_object_input(call: Block) -> Fix:
    path, given = (*call.path, "input"), call.data.get("input")
    parsed = {} if given in (None, "", []) else _parsed(given)
    if isinstance(parsed, dict):
        return Fix(Safety.SAFE, "Wrote the input as an object.", [Replace(path, parsed)])
    wrapped = {"input": Original(path)}
    return Fix(Safety.UNSAFE, "Put the input inside an object.", [Replace(path, wrapped)])


def _parsed(given: Json) -> Json:
    try:
        value = json.loads(given)
        # Python reads NaN and lone surrogates, which the API does not.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError):
        return None
    return value
