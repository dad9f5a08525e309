from collections import defaultdict
from collections.abc import Iterator

from turnguard_rules.checks.fixes import dropped
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Remove, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import as_text
from turnguard_rules.model.vocabulary import PROVIDERS, VALID_ID

_SERVER_CALL = "server_tool_use"
_PREFIX = "srvtoolu_"


@rule("call-replayed", Severity.ERROR, scope=Scope.ROUND, claude_only=True)
def call_replayed(check: RuleContext) -> Iterator[Problem]:
    """The history holds a call in a form that the API did not give, or does not take back.

    ## Why it matters
    A server call must go back as a `server_tool_use` block, with its `srvtoolu_` id. Clients
    that store every call alike send it as a `tool_use`, and other providers give it other ids.
    A call from before a `fallback` block belongs to the model that gave up, and must be dropped,
    not answered. The API reports the first and the last as a missing `tool_result`. The last is
    a warning, because the SDK's own tool runner answers such calls.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "What does a lamp cost?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "call_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "call_1", "content": []}]},
      {"role": "user", "content": "And a desk?"}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "What does a lamp cost?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}]},
      {"role": "user", "content": "And a desk?"}]}
    ```

    ## Fix
    - Safe: a server call gets its type back, or a valid id, in its result too.
    - Unsafe: a call that the client should not have answered is dropped, with its result.

    ## Evidence
    - [Refusals and fallback](https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback)
    - [can1357/oh-my-pi#4781](https://github.com/can1357/oh-my-pi/issues/4781)
    - [The web_search_tool recording of pydantic/pydantic-ai](https://github.com/pydantic/pydantic-ai)
    """
    round = check.round
    for result in round.unmatched_server_results:
        if result.id.startswith(_PREFIX) and (call := round.calls.get(result.id)):
            edit = Replace((*call.path, "type"), _SERVER_CALL)
            fix = Fix(Safety.SAFE, f"Made the call a {_SERVER_CALL} block again.", [edit])
            yield _as_client_call(call, fix)
    for call, result in round.pairs():
        if call.id.startswith(_PREFIX):
            yield _as_client_call(call, _dropping(call, result, check))
        elif round.fallback and call.path < round.fallback.path:
            yield Problem(
                call.path,
                f"The call {call.label} stands before a fallback block, and is answered.",
                "Drop the calls before the last fallback block, and do not run them.",
                Severity.WARNING,
                subject=call.id,
                fix=_dropping(call, result, check),
            )
    if round.server_calls:
        yield from _with_foreign_ids(round)


def _as_client_call(call: Block, fix: Fix) -> Problem:
    return Problem(
        call.path,
        f"The server call {call.label} is sent back as a tool_use block.",
        f"Keep its type, {_SERVER_CALL}, and the API's own result. Do not answer it.",
        subject=call.id,
        fix=fix,
    )


def _dropping(call: Block, result: Block, check: RuleContext) -> Fix:
    edits = [*dropped(check.request, [call]), Remove(result.path)]
    return Fix(Safety.UNSAFE, "Dropped a call that was not to be answered, and its result.", edits)


def _with_foreign_ids(round: Round) -> Iterator[Problem]:
    calls = [c for c in round.server_calls if c.type == _SERVER_CALL]
    foreign = [call for call in calls if not call.id.startswith(_PREFIX)]
    mentions: defaultdict[str, list[Path]] = defaultdict(list)
    for block in round.assistant if foreign else ():
        if block.is_server_result:
            mentions[block.id].append((*block.path, "tool_use_id"))
        if source := as_text(block.caller.get("tool_id")):
            mentions[source].append((*block.path, "caller", "tool_id"))
    for call in foreign:
        path, id = (*call.path, "id"), _PREFIX + call.id.replace("-", "_")
        edits = [Replace(place, id) for place in (path, *mentions.pop(call.id, ()))]
        fix = Fix(Safety.SAFE, "Renamed a server call and its result alike.", edits)
        is_finished = call.id not in round.open_calls
        yield Problem(
            path,
            f"The id of the server call {call.label} does not start with {_PREFIX}.",
            "Keep the API's own id. Turn another provider's server calls into text.",
            subject=call.id,
            fix=fix if is_finished and call.name in PROVIDERS and VALID_ID.fullmatch(id) else None,
        )
