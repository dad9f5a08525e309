from collections.abc import Iterator
from itertools import groupby

from turnguard_rules.checks.fixes import new_message
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.edit import Edit, Fix, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import shown
from turnguard_rules.model.vocabulary import TOOL_RESULT, TOOL_USE

ROLES = {TOOL_USE: "assistant", TOOL_RESULT: "user"}


@rule("block-role-mismatch", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def block_role_mismatch(check: RuleContext) -> Iterator[Problem]:
    """A call or a result is in a message of the wrong role.

    ## Why it matters
    Calls belong to assistant messages and results to user messages. A streamed reply stored
    without its role is often appended to the message before it.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}},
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
    - Safe: the message is cut where the role should change. Its blocks keep their order.

    ## Evidence
    - [microsoft/agent-framework#4329](https://github.com/microsoft/agent-framework/pull/4329)
    """
    for message in check.round.messages:
        fix = None
        for block in message.blocks:
            role = ROLES.get(block.type, message.role)
            if role != message.role:
                fix = fix or _cut_by_role(message)
                yield Problem(
                    block.path,
                    f"The {block.type} block for {block.label} is in a message with the role "
                    f"{shown(message.role)}.",
                    f"Move it to a message with the role {role}.",
                    subject=block.id,
                    fix=fix,
                )


def _cut_by_role(message: Message) -> Fix:
    runs = groupby(message.blocks, lambda block: ROLES.get(block.type, message.role))
    first, _ = next(runs)
    edits: list[Edit] = []
    if first != message.role:
        edits.append(Replace(("messages", message.index, "role"), first))
    for role, blocks in runs:
        edits += new_message(message.index + 1, role, list(blocks))
    return Fix(Safety.SAFE, "Put the block in a message of its own role.", edits)
