from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import Rounds
from turnguard_rules.model.shape import Json, listed, shown
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.policy import Policy


@rule("secret-in-request", Severity.WARNING, Needs.SCAN, Scope.ANYWHERE)
def secret_in_request(check: RuleContext) -> Iterator[Problem]:
    """The newest user turn holds a secret.

    ## Why it matters
    A tool that reads a `.env` file or prints its environment sends those secrets to the API,
    on this request and every later one. With `--rule secret-in-request=block`, the system
    prompt and the whole history are searched. The finding gives the kind of secret, the name
    that it has and the tool call that read it, never its value.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "DB_PASSWORD=hunter2"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "DB_PASSWORD is set."}]}]}
    ```

    ## Evidence
    - [OWASP LLM02](https://genai.owasp.org/llmrisk/llm022025-sensitive-information-disclosure/)
    """
    request = check.request
    if check.policy.blocks_secrets:
        yield from _problems(check, ("system",), request.fields.get("system"), depth=1)
        yield from _problems(check, ("messages",), request.fields.get("messages"), depth=0)
    for index in unsearched_messages(request.messages, check.policy):
        problems = _problems(check, ("messages", index), request.messages[index].data, depth=2)
        request.messages.facts[index].has_no_secret = not problems
        yield from problems


def unsearched_messages(messages: SplitBody, policy: Policy) -> list[int]:
    """Returns the indexes of the messages that this rule must still search."""
    rounds = Rounds(messages)
    newest = rounds.user_turn(rounds.last_with_user_turn)
    wanted = range(len(messages)) if policy.blocks_secrets else newest
    return [index for index in wanted if not messages.facts[index].has_no_secret]


def _problems(check: RuleContext, root: Path, value: Json, depth: int) -> list[Problem]:
    kinds: dict[Path, dict[str, None]] = {}
    for path, kind in check.scan(value):
        # Deeper keys are the client's own content, so the path stops at the block.
        kinds.setdefault((*root, *path[:depth]), {})[kind] = None
    return [
        Problem(
            path,
            f"{_holder(check, path)} holds a secret ({listed(list(found))}).",
            "Strip secrets from tool output and prompts, and rotate any that were sent.",
        )
        for path, found in kinds.items()
    ]


def _holder(check: RuleContext, path: Path) -> str:
    match path:
        case ("messages", int(message), "content", int(index)):
            block = check.request.messages[message].blocks[index]
        case _:
            return "This content"
    if block.is_call:
        return f"The call to {block.label}"
    if not block.is_result:
        return "This content"
    call = check.request.client_call(block.id) or check.request.server_call(block.id)
    # A thread does not send the call again.
    names = [call.name] if call else [c.name for c in check.prior.client_calls if c.id == block.id]
    return f"The result of {shown(names[0]) if names else 'a call'} ({shown(block.id)})"
