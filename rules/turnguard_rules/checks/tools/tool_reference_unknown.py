from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.shape import shown


@rule("tool-reference-unknown", Severity.ERROR, Needs.TOOLS)
def tool_reference_unknown(check: RuleContext) -> Iterator[Problem]:
    """A tool reference names a tool that the request does not define.

    ## Why it matters
    The API expands each `tool_reference` in the history from `tools`, on every request. A
    tool that was once found must stay in the list. Where toolsets, `tool_addition` blocks or
    compaction could define it, this is a warning.

    ## Bad
    ```json
    {"tools": [{"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1",
         "content": [{"type": "tool_reference", "tool_name": "price"}]}]}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"name": "stock", "input_schema": {"type": "object"}},
      {"name": "price", "input_schema": {"type": "object"}, "defer_loading": true}],
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1",
         "content": [{"type": "tool_reference", "tool_name": "price"}]}]}]}
    ```

    ## Evidence
    - [Tool search tool](https://platform.claude.com/docs/en/agents-and-tools/tool-use/tool-search-tool)
    """
    request = check.request
    rounds = request.rounds.having("tool_reference", "tool_search_tool_result")
    references = [reference for round in rounds for reference in round.tool_references]
    if not references or request.tools is None:
        return
    known = {tool.name for tool in request.available_tools}
    may_be_defined_elsewhere = (
        request.tool_additions
        or request.compaction
        or request.has_unlisted_tools
        or request.fields.get("mcp_servers")
        or any(tool.is_toolset for tool in request.available_tools)
    )
    for name, path in references:
        is_old = path < ("messages", request.last.start)
        if not name or name in known or (may_be_defined_elsewhere and is_old):
            continue
        known.add(name)
        yield Problem(
            ("tools",),
            f"{dotted(path)} refers to the tool {shown(name)}, which is not in `tools`.",
            "Keep its definition in `tools`. To stop tool calls, set tool_choice to none instead.",
            Severity.WARNING if may_be_defined_elsewhere else Severity.ERROR,
            name,
        )
