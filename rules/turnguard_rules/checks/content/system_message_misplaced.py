from collections.abc import Iterator
from itertools import groupby

from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Move, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Message
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.vocabulary import TOOL_USE


@rule("system-message-misplaced", Severity.ERROR, scope=Scope.ROUND, claude_only=True)
def system_message_misplaced(check: RuleContext) -> Iterator[Problem]:
    """A system message stands where the API takes none.

    ## Why it matters
    Inside `messages`, a system message must follow a user turn, or an assistant turn that ends
    in a server result. It must then be last, or come before an assistant turn. So it cannot be
    first, or stand between a call and its result. Several may stand together, and one with no
    content, which only sets `output_config`, may stand anywhere.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "What does a lamp cost?"},
      {"role": "system", "content": "Prices are now in euros."},
      {"role": "user", "content": "And a desk?"}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "What does a lamp cost?"},
      {"role": "user", "content": "And a desk?"},
      {"role": "system", "content": "Prices are now in euros."}]}
    ```

    ## Fix
    - Safe: it is moved behind the user turn that follows it, unless it opens the conversation.

    ## Evidence
    - [Mid-conversation system messages](https://platform.claude.com/docs/en/build-with-claude/mid-conversation-system-messages)
    - [anthropics/claude-code#73821](https://github.com/anthropics/claude-code/issues/73821)
    """
    round = check.round
    if len(round.messages) == len(round.assistant_messages) + len(round.user_messages):
        return
    with_content = [m for m in round.messages if m.role != "system" or m.data.get("content")]
    runs = [list(run) for _, run in groupby(with_content, lambda message: message.role)]
    for place, run in enumerate(runs):
        if run[0].role != "system":
            continue
        before = runs[place - 1][-1] if place else None
        if before is None and not check.request.is_thread:
            yield Problem(
                ("messages", run[0].index),
                "The conversation starts with a system message.",
                "Send the opening instructions in the top-level `system` field.",
            )
        elif where := _misplacement(before, runs[place + 1][0] if place + 1 < len(runs) else None):
            yield Problem(
                ("messages", run[0].index),
                f"This system message {where}.",
                "Move it to just after the next user turn.",
                fix=_moving(run, round),
            )


def _misplacement(before: Message | None, after: Message | None) -> str:
    if before and before.role == "assistant" and before.blocks:
        last = before.blocks[-1]
        if last.type == TOOL_USE:
            return "stands between a call and its result"
        if last.type == "text":
            return "follows an assistant turn"
    return "comes before a user turn" if after and after.role == "user" else ""


def _moving(run: list[Message], round: Round) -> Fix | None:
    if not round.user_messages or round.user_messages[-1].index < run[0].index:
        return None
    to = ("messages", round.user_messages[-1].index + 1)
    edits = [Move(("messages", message.index), to) for message in run]
    return Fix(Safety.SAFE, "Moved a system message behind the user turn.", edits)
