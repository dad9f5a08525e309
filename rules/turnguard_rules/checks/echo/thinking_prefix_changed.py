from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import listed
from turnguard_rules.model.tools import changed_tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import THINKING


@rule("thinking-prefix-changed", Severity.NOTE, Needs.PRIOR)
def thinking_prefix_changed(check: RuleContext) -> Iterator[Problem]:
    """What came before replayed thinking has changed.

    ## Why it matters
    Newer models bind thinking to the `system`, `tools` and messages that it was written
    under, and refuse it after an edit. Older models and some accounts accept it, so this is a
    note. `cache_control` and an added `defer_loading` tool are legal. Needs the prior
    response.

    ## After this response
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
      {"type": "text", "text": "Four."}]}
    ```

    ## Bad
    ```json
    {"system": "It is 10:01.",
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
        {"type": "text", "text": "Four."}]},
      {"role": "user", "content": "And chairs?"}]}
    ```

    ## Good
    ```json
    {"system": "It is 10:00.",
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Check the stock.", "signature": "EqQB"},
        {"type": "text", "text": "Four."}]},
      {"role": "user", "content": "And chairs?"}]}
    ```

    ## Evidence
    - [Preserved thinking](https://platform.claude.com/docs/en/build-with-claude/preserved-thinking)
    """
    request = check.request
    if request.is_thread:
        return
    newest_first = map(request.messages.__getitem__, request.messages.having(*THINKING)[::-1])
    thinking = (message for message in newest_first if message.role == "assistant")
    differences = list(_differences(request, check.prior))
    if differences and any(b.signature for message in thinking for b in message.blocks):
        yield Problem(
            differences[0][0],
            f"Thinking is replayed, but {'; '.join(what for _, what in differences)}.",
            "Leave what you sent as it was, and add updates at the end in a system message. "
            "Otherwise remove the thinking blocks that follow the change.",
        )


def _differences(request: Conversation, prior: Turn) -> Iterator[tuple[Path, str]]:
    if prior.system and request.system and prior.system != request.system:
        yield ("system",), "`system` changed"
    if prior.tools and request.tools and (changed := changed_tools(prior.tools, request.tools)):
        yield ("tools",), f"in `tools`, {listed([str(change) for change in changed])}"
    if request.compaction or not prior.prefix:
        return
    first = 0
    digests = request.prefix_digests(count for count, _ in prior.prefix)
    for (count, before), (_, now) in zip(prior.prefix, digests, strict=True):
        if before != now:
            span = f"one of messages.{first} to " if first < count - 1 else ""
            yield ("messages",), f"{span}messages.{count - 1} changed"
            return
        first = count
    if first < request.last.start:
        yield ("messages",), f"messages.{first} was inserted before it"
