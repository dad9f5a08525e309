"""Recognises histories in other APIs' and clients' formats, so that none passes unchecked."""

from collections.abc import Iterator

from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text

_PI = "a pi or OpenClaw session"
# Each format with the marks that only it has, most reliable first. A mark is a field of the body or
# of a message, a message's role, a block's type, or a key of a block that has no type.
_MARKS = {
    "an opencode export": {"message.info"},
    "a goose session": {"type:toolRequest", "type:toolResponse", "body.conversation"},
    "a pydantic-ai history": {"message.kind"},
    "a LangChain history": {"message.lc", "message.additional_kwargs"},
    _PI: {"type:toolCall", "role:toolResult"},
    "a Gemini history": {"body.contents", "role:model"},
    "a Vercel AI SDK history": {
        "type:tool-call",
        "type:tool-result",
        "type:reasoning",
        "message.parts",
    },
    "a Bedrock Converse history": {"key:toolUse", "key:toolResult", "key:text", "body.toolConfig"},
    "an OpenAI Responses history": {
        "body.input",
        "message.call_id",
        "type:input_text",
        "type:output_text",
    },
    "an OpenAI chat history": {
        *("message.tool_calls", "message.function_call", "role:tool", "role:developer"),
        *("type:image_url", "tool.function", "body.max_completion_tokens", "model:openai"),
    },
}
_PI_LINE = {"type", "id", "parentId", "message"}
# The fields that hold a history in the shapes that have no `messages`.
_HISTORIES = ("conversation", "contents", "input")
_CALLS = ("tool_calls", "function_call")


def name_of_request(value: Json) -> str | None:
    body = as_object(value)
    # The request was written for Claude, so the rules can report each stray field.
    if "max_tokens" in body and "claude" in as_text(body.get("model")):
        return None
    messages = [as_object(message) for message in as_list(body.get("messages"))]
    is_unknown = messages and not any("role" in m and "content" in m for m in messages)
    return _name(body, messages) or ("a history in another shape" if is_unknown else None)


def name_of_document(value: Json) -> str | None:
    body = as_object(value)
    if body.keys() >= _PI_LINE:
        return _PI
    histories = (as_list(body.get(key)) for key in _HISTORIES if "messages" not in body)
    messages = [as_object(message) for message in next(filter(None, histories), as_list(value))]
    is_history = any(key in m for m in messages for key in ("role", "parts", "lc", "call_id"))
    return _name(body, messages) if is_history else None


def _name(body: Object, messages: list[Object]) -> str | None:
    marks = set(_marks(body, messages))
    return next((name for name, own in _MARKS.items() if own & marks), None)


def _marks(body: Object, messages: list[Object]) -> Iterator[str]:
    yield from (f"body.{key}" for key in body if key not in _HISTORIES or "messages" not in body)
    yield from (f"tool.{key}" for tool in as_list(body.get("tools")) for key in as_object(tool))
    if "max_tokens" not in body and as_text(body.get("model")).startswith("gpt-"):
        yield "model:openai"
    for message in messages:
        yield f"role:{message.get('role')}"
        # Programs add their own fields to messages, so on an ordinary message only calls count.
        is_plain = "role" in message and "content" in message
        yield from (f"message.{key}" for key in message if not is_plain or key in _CALLS)
        for block in map(as_object, as_list(message.get("content"))):
            yield from [f"type:{block['type']}"] if "type" in block else map("key:{}".format, block)
