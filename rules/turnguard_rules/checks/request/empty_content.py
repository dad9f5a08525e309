from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block, Message, read_blocks
from turnguard_rules.model.rounds import Round

HINT = "Remove the block."


@rule("empty-content", Severity.ERROR, scope=Scope.ROUND)
def empty_content(check: RuleContext) -> Iterator[Problem]:
    """The request has no messages, an empty turn or an empty block.

    ## Why it matters
    The API refuses an empty `messages` list, a user turn with nothing but whitespace, and a
    text or compaction block that holds `""`, in `system` too. Inside a result, such a text
    block is a warning. So is an empty assistant turn: it was refused in 2025 and accepted in
    2026. A thread that resumes, and a final assistant message, may be empty.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "text", "text": ""},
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
    - Safe: the empty block or turn is dropped. A request that would then end on the model's
      reply has no fix.
    - Unsafe: the same for all that a failed result holds, which is then given a line of text.

    ## Evidence
    - [tidyverse/ellmer#710](https://github.com/tidyverse/ellmer/issues/710)
    - [anthropics/claude-code#62396](https://github.com/anthropics/claude-code/issues/62396)
    - [vercel/ai#13335](https://github.com/vercel/ai/issues/13335)
    """
    request, round = check.request, check.round
    if round is request.last:
        yield from _in_fields(request)
    # Dropping the last user turn would ask the model to continue its own reply.
    is_needed = round is request.last and _is_blank(round.user_messages)
    is_final, has_empty_text = not round.user_messages, False
    for message in round.messages:
        for block in message.blocks:
            if block.type == "text" and _is_empty_text(block):
                has_empty_text = has_empty_text or message.role in ("user", "assistant")
                if not (is_final and message.role == "assistant"):
                    yield _empty(block, is_removable=not (is_needed and message.role == "user"))
            elif block.type == "compaction" and _is_empty_summary(block):
                yield _empty(block, is_removable=not (is_needed and message.role == "user"))
    if round is request.last:
        yield from empty_in_results(round)
    if is_final or has_empty_text:
        return
    if _is_blank(round.user_messages):
        edits = [Remove(("messages", message.index)) for message in round.user_messages]
        yield Problem(
            ("messages", round.user_messages[0].index),
            "This user turn is empty or holds only whitespace.",
            "Give it some text, or leave the message out.",
            fix=None if is_needed else Fix(Safety.SAFE, "Dropped the empty turn.", edits),
        )
    if round is request.last and _is_blank(round.assistant_messages):
        yield Problem(
            ("messages", round.assistant_messages[0].index),
            "This assistant turn is empty.",
            "Leave an empty reply out of the history.",
            Severity.WARNING,
        )


def empty_in_results(round: Round) -> Iterator[Problem]:
    for result in round.results:
        if not isinstance(content := result.data.get("content"), list):
            continue
        blocks = read_blocks((*result.path, "content"), content)
        empty = list(filter(_is_empty_text, blocks))
        # A failed result may not be empty, so tool-result-content would then have to invent text.
        safety = Safety.UNSAFE if result.is_failed and empty == blocks else Safety.SAFE
        for block in empty:
            yield Problem(
                block.path,
                "This text block in a result is empty.",
                HINT,
                Severity.WARNING,
                fix=Fix(safety, "Dropped the empty block.", [Remove(block.path)]),
                claude_only=True,
            )


def _in_fields(request: Conversation) -> Iterator[Problem]:
    if request.fields.get("messages") == [] and not request.is_thread:
        yield Problem(
            ("messages",), "The request has no messages.", "Send at least one user message."
        )
    for block in read_blocks(("system",), request.fields.get("system")):
        if _is_empty_text(block) or _is_empty_summary(block):
            yield _empty(block)


def _empty(block: Block, is_removable: bool = True) -> Problem:
    return Problem(
        block.path,
        f"This {block.type} block is empty.",
        HINT,
        fix=Fix(Safety.SAFE, "Dropped the empty block.", [Remove(block.path)])
        if is_removable
        else None,
        claude_only=block.type != "text" or block.path[0] == "system",
    )


def _is_empty_summary(block: Block) -> bool:
    # Null content is how the API reports a failed compaction, and may be sent back.
    return block.type == "compaction" and block.data.get("content") == "" and not block.is_summary


def _is_empty_text(block: Block) -> bool:
    # An empty string as a message's content is judged with the rest of its turn.
    is_in_a_list = isinstance(block.path[-1], int)
    return block.type == "text" and block.data.get("text") == "" and is_in_a_list


def _is_blank(turn: list[Message]) -> bool:
    for message in turn:
        if not isinstance(message.data.get("content"), (str, list)):
            return False
        for block in message.blocks:
            # Unicode has spaces that the API may count as text.
            text = block.data.get("text") if block.type == "text" else None
            if not isinstance(text, str) or text.strip(" \t\r\n"):
                return False
    return bool(turn)
