"""Agent loops as users write them: a careful one, and ways to get it wrong."""

import anthropic

from tests import builders as b

LOOKUP = b.tool(
    "lookup",
    input_schema={
        "type": "object",
        "properties": {"sku": {"type": "string", "pattern": "^[A-Z]{3}-\\d{4}$"}},
        "required": ["sku"],
    },
    allowed_callers=["direct", b.CODE_VERSION],
)
EVERY_TOOL = [LOOKUP, b.STOCK, b.WEB_SEARCH, b.CODE_EXECUTION]
MAX_REQUESTS = 14


def client_of(api, kind=anthropic.Anthropic, **options):
    return kind(**{"api_key": "made-up", "base_url": api.url, "max_retries": 0} | options)


def ask(messages, stream, /, **request):
    if not stream:
        return messages.create(model=b.MODEL, max_tokens=2048, **request)
    with messages.stream(model=b.MODEL, max_tokens=2048, **request) as events:
        return events.get_final_message()


def converse(messages, stream=False, bug=None, tools=EVERY_TOOL, **fields):
    """The responses, up to the one that the loop took for the last."""
    history, responses = [b.user(b.QUESTION)], []
    for _ in range(MAX_REQUESTS):
        try:
            response = ask(messages, stream, messages=history, tools=tools, **fields)
        except anthropic.APIStatusError as error:
            if error.type != "overloaded_error" or bug == "no retry":
                raise
            continue
        responses.append(response)
        reason = response.stop_reason
        if reason == "end_turn" or (reason == "pause_turn" and bug == "ends on a pause"):
            return responses
        if reason == "max_tokens" and bug != "runs a cut call":
            continue
        if response.container and bug != "drops the container":
            fields["container"] = response.container.id
        calls = [block for block in response.content if block.type == "tool_use"]
        results = [b.result(call.id) for call in calls[: 1 if bug == "answers one call" else None]]
        history.append({"role": "assistant", "content": response.content})
        if results:
            history.append(b.user(*results, *(["Be brief."] if bug == "adds text" else [])))
    raise AssertionError("the loop did not end")
