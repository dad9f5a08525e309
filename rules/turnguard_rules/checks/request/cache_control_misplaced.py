from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.markers import ttl_of
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Object, as_text
from turnguard_rules.model.vocabulary import THINKING


@rule("cache-control-misplaced", Severity.ERROR, claude_only=True)
def cache_control_misplaced(check: RuleContext) -> Iterator[Problem]:
    """A cache marker is out of order, or on thinking or a deferred tool.

    ## Why it matters
    The API reads markers in the order tools, system, messages, and a top-level `cache_control`
    last. A one-hour marker may not follow a five-minute one, which is what a marker with no `ttl`
    is. This breaks when a gateway adds markers to a client's own. Code that marks the last block
    or tool, whatever it is, will sooner or later mark thinking or a deferred tool, which take none.

    ## Bad
    ```json
    {"system": [{"type": "text", "text": "Run a shop.", "cache_control": {"type": "ephemeral"}}],
     "messages": [{"role": "user", "content": [
       {"type": "text", "text": "Lamps?", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}]}
    ```

    ## Good
    ```json
    {"system": [{"type": "text", "text": "Run a shop.", "cache_control": {"type": "ephemeral"}}],
     "messages": [{"role": "user", "content": [
       {"type": "text", "text": "Lamps?", "cache_control": {"type": "ephemeral"}}]}]}
    ```

    ## Fix
    - Safe: a late one-hour marker becomes a five-minute one, and a forbidden one is removed.

    ## Evidence
    - [Prompt caching](https://platform.claude.com/docs/en/build-with-claude/prompt-caching)
    - [cnighswonger/claude-code-cache-fix#44](https://github.com/cnighswonger/claude-code-cache-fix/issues/44)
    - [decolua/9router#3567](https://github.com/decolua/9router/issues/3567)
    """
    short: Path = ()
    for path, value in check.request.cache_markers.items():
        marker = (*path, "cache_control")
        ttl = ttl_of(value)
        if what := _unmarkable(check.request.messages.value_at(path)):
            yield Problem(
                marker,
                f"{what.capitalize()} cannot carry cache_control.",
                f"Mark the last one that is not {what}.",
                subject=what,
                fix=Fix(Safety.SAFE, f"Removed a cache marker from {what}.", [Remove(marker)]),
            )
        elif ttl == "5m":
            short = short or path
        # A result's marker may count as coming after those of the blocks inside it.
        elif ttl == "1h" and short and path[: len(short)] != short:
            edit = Remove((*marker, "ttl"))
            yield Problem(
                edit.path,
                f"This one-hour cache marker follows the five-minute one at {dotted(short)}.",
                "Give the earlier markers a ttl of 1h too, or take it off this one.",
                subject="ttl",
                fix=Fix(Safety.SAFE, "Shortened a cache marker to five minutes.", [edit]),
            )


def _unmarkable(holder: Object) -> str:
    if holder.get("defer_loading") is True:
        return "a deferred tool"
    return "a thinking block" if as_text(holder.get("type")) in THINKING else ""
