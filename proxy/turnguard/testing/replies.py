"""Builds messages and event streams in the API's format."""

import secrets
from collections.abc import Iterable, Iterator

import orjson

from turnguard_rules.model.shape import Json, Object

MODEL = "claude-sonnet-4-6"
CODE_TOOL = {"type": "code_execution_20260120", "name": "code_execution"}
MOCK_HEADER = "x-turnguard-mock"
"""Names the kind of turn, on a reply that the mock made up."""


def new_id(prefix: str) -> str:
    return f"{prefix}_01{secrets.token_hex(5)}"


def text(words: str) -> Object:
    return {"type": "text", "text": words}


def tool_use(name: str, input: Object | None = None, code: Object | None = None) -> Object:
    """`code` is the server call whose code makes this call."""
    caller = {"type": CODE_TOOL["type"], "tool_id": code["id"]} if code else {"type": "direct"}
    return {
        "type": "tool_use",
        "id": new_id("toolu"),
        "name": name,
        "input": input or {},
        "caller": caller,
    }


def server_tool_use(name: str, input: Object | None = None) -> Object:
    return {"type": "server_tool_use", "id": new_id("srvtoolu"), "name": name, "input": input or {}}


def server_result(call: Object, content: Json) -> Object:
    return {"type": f"{call['name']}_tool_result", "tool_use_id": call["id"], "content": content}


def message(
    *content: Object, stop_reason: str | None = None, container: str | None = None
) -> Object:
    has_call = any(block["type"] == "tool_use" for block in content)
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": list(content),
        "stop_reason": stop_reason or ("tool_use" if has_call else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 400, "output_tokens": 40},
        "container": container and {"id": container, "expires_at": "2099-01-01T00:00:00Z"},
    }


def events(reply: Object, delta_length: int = 16, repeats_usage: bool = True) -> Iterator[bytes]:
    """Yields the reply as events, with the pings and the empty deltas that the API sends.

    Without `repeats_usage`, the last usage counts only the output, as in the clouds' streams.
    """
    ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence", "container")}
    if "stop_details" in reply:
        ending["stop_details"] = reply["stop_details"]
    first_usage, last_usage = _split_usage(reply, repeats_usage)
    opening = {**reply, "content": [], **dict.fromkeys(ending), "usage": first_usage}
    yield event("message_start", message=opening)
    for index, block in enumerate(reply["content"]):
        start, deltas = _split(block, delta_length)
        if index == 1:
            yield event("ping")
        yield event("content_block_start", index=index, content_block=start)
        if index == 0:
            yield event("ping")
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta=ending, usage=last_usage)
    yield event("message_stop")


def _split_usage(reply: Object, repeats: bool) -> tuple[Object, Object]:
    usage = {"output_tokens": 1} | reply.get("usage", {})
    first = usage | {"output_tokens": min(1, usage["output_tokens"])}
    if any(block["type"].endswith("_tool_result") for block in reply["content"]):
        # The model reads a server tool's result, so the input grows during the stream.
        return first | {"input_tokens": usage.get("input_tokens", 0) // 2}, usage
    return first, usage if repeats else {"output_tokens": usage["output_tokens"]}


def _split(block: Object, length: int) -> tuple[Object, list[Object]]:
    """Returns a block as it starts, and the deltas that complete it."""

    def split(whole: str) -> list[str]:
        return [whole[at : at + length] for at in range(0, len(whole), length)]

    def deltas(kind: str, field: str, values: Iterable[Json]) -> list[Object]:
        return [{"type": kind, field: value} for value in values]

    if block["type"] == "text":
        cited = deltas("citations_delta", "citation", block.get("citations") or ())
        start = {**block, "text": "", **({"citations": []} if cited else {})}
        return start, cited + deltas("text_delta", "text", split(block["text"]))
    if block["type"] == "thinking":
        thoughts = [*split(block["thinking"]), ""] if block["thinking"] else []
        signed = deltas("signature_delta", "signature", [block["signature"]])
        start = {**block, "thinking": "", "signature": ""}
        return start, deltas("thinking_delta", "thinking", thoughts) + signed
    # A call from code arrives whole, like a server result.
    if "input" in block and "tool_id" not in (block.get("caller") or {}):
        # The first delta is empty, and a call with no arguments gets no other.
        written = ["", *split(orjson.dumps(block["input"]).decode() if block["input"] else "")]
        return {**block, "input": {}}, deltas("input_json_delta", "partial_json", written)
    return block, []


def event(kind: str, **fields: Json) -> bytes:
    data = orjson.dumps({"type": kind, **fields})
    # The API pads its JSON with a varying number of spaces.
    return b"event: %b\ndata: %b%b}\n\n" % (kind.encode(), data[:-1], b" " * ((len(data) + 1) % 8))
