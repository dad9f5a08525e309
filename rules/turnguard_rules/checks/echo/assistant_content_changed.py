from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import listed, shown
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.turns.echo import Echo


@rule("assistant-content-changed", Severity.NOTE, Needs.PRIOR)
def assistant_content_changed(check: RuleContext) -> Iterator[Problem]:
    """The echoed reply differs from the response.

    ## Why it matters
    Nearly half of real clients edit the reply before they send it back, mostly without harm,
    so this is a note. When the API rejects a request, the edit is often the cause. Nulls,
    `cache_control`, citations and a dropped direct `caller` are not compared. Needs the prior
    response.

    ## After this response
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]}
    ```

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]},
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

    ## Evidence
    - [Refusals and fallback](https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback)
    - [An accepted edit, recorded by charmbracelet/fantasy](https://github.com/charmbracelet/fantasy/blob/f6d4d1e3022229bd6e77717416336bf50e1693ad/providertests/testdata/TestAnthropicComputerUse/claude-sonnet-4/computer_use.yaml)
    """
    request = check.request
    if (echo := Echo.of(request, check.prior)) is None or echo.is_exact:
        return
    if differences := [*_edits(echo), *_losses(echo)]:
        yield Problem(
            differences[0][0],
            f"The echoed reply differs from the response: {listed([d for _, d in differences])}.",
            "Append the response's `content` to the history as it came.",
        )


def _edits(echo: Echo) -> Iterator[tuple[Path, str]]:
    # Lost arguments belong to tool-input-changed.
    reported = {match.block for match in echo.with_lost_arguments()}
    for sent, block, echoed in echo.kept:
        if not block.is_call:
            if block.type not in THINKING and sent.content not in ("", echoed.content):
                yield block.path, f"the encrypted content at {dotted(block.path)} changed"
            continue
        compared = {
            "name": (sent.name, echoed.name),
            "input": (sent.content, echoed.content),
            "caller": (sent.caller, echoed.caller),
        }
        for field, (before, now) in compared.items():
            if before != now and not (field == "input" and block in reported):
                yield block.path, f"the `{field}` of {block.label} changed"
    if moved := echo.first_moved(lambda sent: sent.type not in THINKING, among_themselves=True):
        yield moved.path, f"the {shown(moved.type)} block at {dotted(moved.path)} moved"


def _losses(echo: Echo) -> Iterator[tuple[Path, str]]:
    # Thinking belongs to thinking-changed.
    dropped = [(place, sent) for place, sent in echo.dropped if sent.type not in THINKING]
    added = [block for block, _ in echo.added if echo.is_whole and block.type not in THINKING]
    new_text = [block for block in added if block.type == "text"]
    if new_text and any(sent.type == "text" for _, sent in dropped):
        yield new_text[0].path, f"the text at {dotted(new_text[0].path)} was edited or flattened"
        dropped = [(place, sent) for place, sent in dropped if sent.type != "text"]
        added = [block for block in added if block.type != "text"]
    for block in added:
        yield block.path, f"a {shown(block.type)} block was added at {dotted(block.path)}"
    for place, sent in dropped:
        call = f" {shown(sent.name)} ({shown(sent.key)})" if sent.name else ""
        yield echo.path, f"its {shown(sent.type)} block{call} at content.{place} was dropped"
