import re
from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import as_object, shown

# The markup in which Claude and other models write a call, up to the tool's name.
_WRITTEN_CALL = re.compile(
    r"""^[ \t]*<(?:(?:\w+:)?invoke name="|function=|"""
    r"""tool_call>\s{0,20}(?:\{\s?"name":\s?")?)([\w-]+)""",
    re.MULTILINE,
)


@rule("call-missing", Severity.WARNING, Needs.REPLY, source=Source.MODEL)
def call_missing(check: RuleContext) -> Iterator[Problem]:
    """The turn ended with no call, though one was forced or is written out as text.

    ## Why it matters
    Nothing runs, and the loop takes the turn for finished. A model can write a call's markup into
    its text, and a compatible server without a parser for that model always does. Only markup
    that names an offered tool, outside a code fence, is a finding. A reply that ignores a forcing
    `tool_choice` is the upstream's fault: the API enforces it, and gateways drop it.

    ## Bad
    The response, when a tool is named `stock`:
    ```json
    {"stop_reason": "end_turn", "content": [
      {"type": "text", "text": "<tool_call>{\\"name\\": \\"stock\\"}</tool_call>"}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [Define tools](https://platform.claude.com/docs/en/agents-and-tools/tool-use/define-tools)
    - Our inference, for markup in text.
    """
    reply, request = check.reply, check.request
    if reply.stop_reason != "end_turn" or not request.tools or not reply.delivery.is_reliable:
        return
    if any(block.is_call or block.is_server_result or not block.is_known for block in reply.blocks):
        return
    for block in reply.blocks:
        prose = block.text.split("```")[::2] if block.type == "text" and "<" in block.text else []
        written = {name for part in prose for name in _WRITTEN_CALL.findall(part)}
        if tool := next((t for t in request.tools.entries if t.name in written), None):
            yield Problem(
                reply.path_of(block),
                f"The reply writes a call to {shown(tool.name)} as text, so no tool will run.",
                "Leave the reply out of the history, or the model will copy it, and ask again. On "
                "a compatible server, turn on the tool parser for this model.",
                subject=tool.name,
            )
            return
    choice = as_object(request.fields.get("tool_choice")).get("type")
    if choice in ("any", "tool") and request.last.user_messages:
        yield Problem(
            ("response", "content"),
            "tool_choice forces a call, but the turn ended with none.",
            f"{REPORT_IT} It must pass tool_choice on.",
            source=Source.UPSTREAM,
        )
