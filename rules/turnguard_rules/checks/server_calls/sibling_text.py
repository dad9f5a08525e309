from collections.abc import Iterator

from turnguard_rules.checks.fixes import COMMON_CONTENT, drop_open_calls, put, text
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.rounds import Round

# The model must not take the user's words for a tool's output.
SENT_BESIDE = "[End of the tool's output. What follows was sent beside it.]"


@rule("sibling-text", Severity.ERROR, scope=Scope.ROUND)
def sibling_text(check: RuleContext) -> Iterator[Problem]:
    """A user turn holds other blocks beside its results.

    ## Why it matters
    Anything but results ends the assistant's turn. If a server call is still open, it can
    then never finish, and the API reports a missing server result, which the client cannot
    supply. With no server call open this is a warning: the API accepts it, but the model may
    answer with an empty reply. From Claude Code, whose users cannot change it, it is a note.

    ## Bad
    ```json
    {"tools": [
      {"type": "web_search_20250305", "name": "web_search"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"},
        {"type": "text", "text": "Be brief."}]}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"type": "web_search_20250305", "name": "web_search"},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4. Be brief."}]}]}
    ```

    ## Fix
    - Unsafe: while a server call is open, the blocks move into the last result that no code
      reads. If no result can take them, the server call is dropped.

    ## Evidence
    - [Server tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools)
    - [Programmatic tool calling](https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling)
    """
    request, round = check.request, check.round
    if not (round.non_results and round.results):
        return
    sibling = round.non_results[0]
    if any(r.path > sibling.path and not request.may_be_late(r, round) for r in round.results):
        return  # This belongs to tool-result-not-first.
    followed = [r for r in round.results if r.path < sibling.path and not request.is_late(r)]
    if waiting := _waiting(request, round):
        yield Problem(
            sibling.path,
            f"This {sibling.type} block ends the turn while {waiting} still waits, so the API "
            "will report that call's result as missing.",
            "Send only tool_result blocks. Put the text inside a result's content, or send it "
            "after the turn has ended.",
            subject=round.results[0].id,
            fix=_into_a_result(round) or drop_open_calls(request, round),
        )
    elif followed:
        last = followed[-1]
        is_claude_code = request.headers is not None and request.headers.from_claude_code
        yield Problem(
            sibling.path,
            f"This {sibling.type} block follows the result for "
            f"{round.calls.get(last.id, last).label} and ends the assistant's turn.",
            "Put it inside the result's content. It is accepted here, but fails whenever "
            "a server call is open.",
            Severity.NOTE if is_claude_code else Severity.WARNING,
            last.id,
        )


def _waiting(request: Conversation, round: Round) -> str | None:
    for call in round.open_calls.values():
        return f"the server call {call.label}"
    if request.start_unseen:
        # The code's start was not seen, but its call to a client tool shows that it is waiting.
        for call in round.owed.values():
            if call.from_code:
                return f"the code that called {call.label}"
    return None


def _into_a_result(round: Round) -> Fix | None:
    kinds = {block.type for block in round.non_results}
    for call, result in reversed(list(round.pairs())):
        if not call.from_code and _can_hold(result, kinds):
            content = result.data.get("content")
            end = len(read_blocks((), content))
            edits = put(result.path, content, end, [text(SENT_BESIDE), *round.non_results])
            return Fix(Safety.UNSAFE, "Moved what stood beside the results into one.", edits)
    return None


def _can_hold(result: Block, kinds: set[str]) -> bool:
    is_valid = isinstance(result.data.get("content"), str | list | None)
    return is_valid and kinds <= ({"text"} if result.is_failed else COMMON_CONTENT)
