from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.edit import Fix, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown


@rule("toolset-name-mismatch", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def toolset_name_mismatch(check: RuleContext) -> Iterator[Problem]:
    """A result does not name the toolset of its call.

    ## Why it matters
    A call to a member of a toolset carries `toolset_name`, and its result must repeat it.
    Converters that rebuild blocks field by field lose it. A name on the result alone is a
    warning.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {},
         "toolset_name": "computer"}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {},
         "toolset_name": "computer"}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4",
         "toolset_name": "computer"}]}]}
    ```

    ## Fix
    - Safe: the result gets the `toolset_name` of its call.

    ## Evidence
    - [Computer use tool](https://platform.claude.com/docs/en/agents-and-tools/tool-use/computer-use-tool)
    """
    for call, result in check.round.pairs():
        if call.toolset == result.toolset:
            continue
        has = f"names the toolset {shown(result.toolset)}" if result.toolset else "names no toolset"
        belongs = shown(call.toolset) if call.toolset else "none"
        copied = [Replace((*result.path, "toolset_name"), call.toolset)]
        yield Problem(
            result.path,
            f"The result for {call.label} {has}, but its call belongs to {belongs}.",
            "Copy toolset_name from the call to its result, and keep it on the call.",
            Severity.ERROR if call.toolset else Severity.WARNING,
            result.id,
            Fix(Safety.SAFE, "Copied toolset_name from the call.", copied)
            if call.toolset
            else None,
        )
