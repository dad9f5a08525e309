from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.shape import listed

MAX_MARKERS = 4


@rule("cache-control-limit", Severity.ERROR, claude_only=True)
def cache_control_limit(check: RuleContext) -> Iterator[Problem]:
    """The request has more than four cache markers.

    ## Why it matters
    The API allows four `cache_control` markers across tools, system and messages, and a
    top-level `cache_control` takes one of the four. A loop that marks each new turn and never
    unmarks the old ones fails on its fifth round.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": [
        {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "b", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "c", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "d", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "e", "cache_control": {"type": "ephemeral"}}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": [
        {"type": "text", "text": "abcd"},
        {"type": "text", "text": "e", "cache_control": {"type": "ephemeral"}}]}]}
    ```

    ## Fix
    - Safe: the oldest markers in the messages are removed. The last marker always stays.

    ## Evidence
    - [Prompt caching](https://platform.claude.com/docs/en/build-with-claude/prompt-caching)
    - [Bike4Mind/bike4mind#2127](https://github.com/Bike4Mind/bike4mind/issues/2127)
    """
    markers = list(check.request.cache_markers)
    if len(markers) <= MAX_MARKERS:
        return
    # A later marker caches all that an earlier marker did, so the oldest in the messages go first.
    spare = sorted(markers[:-1], key=lambda path: path[0] != "messages")
    edits = [Remove((*path, "cache_control")) for path in spare[: len(markers) - MAX_MARKERS]]
    yield Problem(
        markers[MAX_MARKERS] or ("cache_control",),
        f"The request has {len(markers)} cache_control markers, and the API allows "
        f"{MAX_MARKERS}. The first are at {listed([*map(dotted, markers[:MAX_MARKERS])])}.",
        "Remove the markers of older turns when you add one.",
        subject="markers",
        fix=Fix(Safety.SAFE, "Removed the oldest cache markers.", edits),
    )
