from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT, named
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import as_object
from turnguard_rules.model.usage import Tokens
from turnguard_rules.model.vocabulary import TOOL_RESULT, TOOL_USE, VALID_ID


@rule("response-malformed", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def response_malformed(check: RuleContext) -> Iterator[Problem]:
    """A 200 holds no message, or a block that lacks what its type requires.

    ## Why it matters
    Gateways answer 200 with an empty body, a sign-in page, another API's format, or plain JSON
    where a stream was asked for. Those that translate calls can lose the id or the name, and
    some count no tokens. The SDKs validate none of this, so the failure shows later, in the
    caller's code or in the next request.

    ## Bad
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [The response types of the Python SDK](https://github.com/anthropics/anthropic-sdk-python)
    """
    reply = check.reply
    if form := reply.delivery.wrong_form:
        yield Problem(
            ("response",),
            f"The upstream answered 200, but its body is {form}. The SDKs cannot read it.",
            f"Check that the base URL leads to a Messages API. {REPORT_IT}",
        )
    usage = as_object(reply.message.get("usage"))
    has_text = reply.delivery.is_reliable and any(block.text for block in reply.blocks)
    is_uncounted = usage.get("input_tokens") == 0 and not Tokens.of(usage).input_tokens
    if has_text and is_uncounted and not usage.get("iterations"):
        yield Problem(
            ("response", "usage"),
            "The response counts no input tokens. Costs will be wrong, and a client that "
            "compacts by this count never will.",
            REPORT_IT,
        )
    for block in reply.blocks:
        if fault := _fault(block, reply.is_from_claude):
            yield Problem(reply.path_of(block), f"The response has {fault}.", REPORT_IT)


def _fault(block: Block, is_from_claude: bool) -> str:
    if not block.type:
        return "a block with no type, which clients cannot read"
    if block.type == TOOL_RESULT:
        return "a tool_result block, which the API takes back only in a user message"
    if block.type == "text" and not isinstance(block.data.get("text"), str):
        return "a text block with no `text`, so the SDKs give the caller a null"
    if block.is_call and not block.id:
        return f"{named(block)} with no id, so no result can answer it"
    if block.is_call and not block.name:
        return f"{named(block)} with no name, so no tool can run it"
    if block.type == TOOL_USE and is_from_claude and not VALID_ID.fullmatch(block.id):
        return f"{named(block)}, whose id has characters that the API refuses when it is sent back"
    return ""
