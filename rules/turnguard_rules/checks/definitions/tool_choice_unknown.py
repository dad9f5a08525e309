from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import as_object, as_text, listed, shown
from turnguard_rules.model.vocabulary import CODE_CALLS


@rule("tool-choice-unknown", Severity.ERROR, Needs.TOOLS, claude_only=True)
def tool_choice_unknown(check: RuleContext) -> Iterator[Problem]:
    """`tool_choice` names a tool that the request does not have.

    ## Why it matters
    It usually follows from a layer that renames or filters `tools` and leaves `tool_choice`
    as it was. It is a warning where the tool may come from elsewhere: a toolset, an MCP server,
    a thread, a compaction, or code execution, which runs tools under other names than its own.

    ## Bad
    ```json
    {"tools": [{"name": "shop_stock", "input_schema": {"type": "object"}}],
     "tool_choice": {"type": "tool", "name": "stock"},
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Good
    ```json
    {"tools": [{"name": "shop_stock", "input_schema": {"type": "object"}}],
     "tool_choice": {"type": "tool", "name": "shop_stock"},
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Evidence
    - [router-for-me/CLIProxyAPI#1530](https://github.com/router-for-me/CLIProxyAPI/issues/1530)
    """
    request = check.request
    choice = as_object(request.fields.get("tool_choice"))
    if choice.get("type") != "tool" or request.tools is None:
        return
    name, names = as_text(choice.get("name")), [t.name for t in request.available_tools if t.name]
    if name not in names:
        yield Problem(
            ("tool_choice", "name"),
            f"tool_choice names {shown(name)}, which is not among the tools "
            f"({listed([*map(shown, names)]) or 'there are none'}).",
            "Name a tool that is sent, or add this one to `tools`.",
            Severity.WARNING if _may_come_from_elsewhere(name, request) else None,
            subject=name,
        )


def _may_come_from_elsewhere(name: str, request: Conversation) -> bool:
    if name in CODE_CALLS and request.may_run_code:
        return True
    if request.is_thread or request.compaction or request.fields.get("mcp_servers"):
        return True
    return any(tool.is_toolset or tool.is_unknown for tool in request.available_tools)
