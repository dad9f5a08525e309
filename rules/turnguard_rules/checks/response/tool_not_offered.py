from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import shown
from turnguard_rules.model.vocabulary import TOOL_USE


@rule("tool-not-offered", Severity.WARNING, Needs.REPLY, source=Source.MODEL)
def tool_not_offered(check: RuleContext) -> Iterator[Problem]:
    """The response calls a tool that the request does not offer.

    ## Why it matters
    The client has nothing to run. A model can make up a name, or call a tool that it saw earlier
    in the history. A name that differs from an offered one only by case, punctuation or a prefix
    is laid on the upstream, since gateways rename tools and forget to rename them back. Where
    tools can come from a toolset, an addition or an unseen thread, nothing is claimed.

    ## Bad
    The response, when the only tool is `stock`:
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "proxy_stock", "input": {"item": "lamp"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    """
    reply, request = check.reply, check.request
    calls = [b for b in reply.final_blocks if b.type == TOOL_USE and b.name and not b.toolset]
    if not calls or not request.tools or reply.turn.tools_extended:
        return
    offered = {tool.name for tool in request.tools.entries}
    if not offered or "" in offered or any(tool.is_unknown for tool in request.tools.entries):
        return
    for call in calls:
        if call.name in offered:
            continue
        message = f"The response calls {call.label}, which is not among the request's tools."
        path = (*reply.path_of(call), "name")
        if meant := [name for name in sorted(offered) if _is_renamed(name, call.name)]:
            yield Problem(
                path,
                f"{message} It looks like {shown(meant[0])}, renamed on the way.",
                f"{REPORT_IT} It must give each call the name that the client sent.",
                subject=call.name,
                source=Source.UPSTREAM,
            )
        else:
            hint = "Answer it with is_error: true, and name the tools that exist."
            yield Problem(path, message, hint, subject=call.name)


def _is_renamed(offered: str, called: str) -> bool:
    plain, other = ("".join(filter(str.isalnum, name.lower())) for name in (offered, called))
    return plain == other or (len(plain) > 3 and other.endswith(plain)) or other == plain * 2
