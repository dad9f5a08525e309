"""The server tools that the mock can pretend to run."""

from dataclasses import dataclass

from turnguard_rules.model.shape import Json, Object

_URL = "https://example.invalid/"
_OUTPUT = {"stdout": "example\n", "stderr": "", "return_code": 0, "content": []}
_PAGE = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Hi."}}
_HIT = {"type": "web_search_result", "url": _URL, "title": "Example", "encrypted_content": "bW9jaw"}
CITATION = {
    "type": "web_search_result_location",
    "url": _URL,
    "title": "Example",
    "cited_text": "Hi.",
    "encrypted_index": "bW9jaw",
}


@dataclass(frozen=True, slots=True)
class ServerTool:
    input: Object | None
    """None for a tool that the mock uses only to call the client's tools."""
    result: Json


# The server tools that the mock can pretend to run, by the name of the call.
SERVER_TOOLS = {
    "web_search": ServerTool({"query": "example"}, [_HIT]),
    "web_fetch": ServerTool(
        {"url": _URL}, {"type": "web_fetch_result", "url": _URL, "content": _PAGE}
    ),
    "bash_code_execution": ServerTool(
        {"command": "echo example"}, {"type": "bash_code_execution_result", **_OUTPUT}
    ),
    "code_execution": ServerTool(None, {"type": "code_execution_result", **_OUTPUT}),
}
