"""The blocks that a model could validly write in reply to one request."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from random import Random

import orjson

from turnguard.testing.mock.examples import example_of
from turnguard.testing.replies import text
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import CODE_PREFIX, DIRECT_CALLER, PROVIDERS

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

# Read-only inputs for the client tools that the API defines, by the prefix of their type.
_DEFINED_INPUTS: dict[str, Object] = {
    "bash_2": {"command": "echo example"},
    "text_editor_2": {"command": "view", "path": "example"},
    "memory_2": {"command": "view", "path": "/memories"},
    "computer_2": {"action": "cursor_position"},
}
_ID_BITS = 88
# Frameworks name the tool that takes the answer like final_result and final_answer.
_OUTPUT_PREFIX = "final_"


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


@dataclass(frozen=True)
class ReplyOptions:
    body: Object
    """The request's body, including the tools that its thread holds."""
    choices: Random
    ids: Random
    turn: int
    """The number of replies so far. Each reply starts from another tool."""
    output_tools: Set[str] = frozenset()
    """The tools whose call is known to end the loop."""
    last_called: Set[str] = frozenset()
    """The client tools that the reply before this one called."""

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_01{self.ids.getrandbits(_ID_BITS):022x}"

    @cached_property
    def _choice(self) -> Object:
        return as_object(self.body.get("tool_choice"))

    @property
    def is_forced(self) -> bool:
        return self._choice.get("type") in ("any", "tool")

    @property
    def allows_several(self) -> bool:
        is_one = self._choice.get("type") == "tool" or self._choice.get("disable_parallel_tool_use")
        return not is_one

    @cached_property
    def _tools(self) -> list[Object]:
        if self._choice.get("type") == "none":
            return []
        tools = [tool for tool in map(as_object, as_list(self.body.get("tools"))) if "name" in tool]
        if self._choice.get("type") == "tool":
            return [tool for tool in tools if tool["name"] == self._choice.get("name")]
        # The model does not see a deferred tool until a search has found it.
        tools = [tool for tool in tools if not tool.get("defer_loading")]
        self.choices.shuffle(tools)
        start = self.turn % len(tools) if tools else 0
        return tools[start:] + tools[:start]

    @cached_property
    def calls(self) -> list[Object]:
        """Two direct calls of the client's tools, or none."""
        ordinary = [tool for tool in self._tools if not self._is_output(tool)]
        # A call with no arguments is a kind of its own, and has no input that could be cut.
        choices = (list(filter(_takes_arguments, ordinary)), ordinary, self._tools)
        candidates = (list(islice(self._direct_calls(tools), 2)) for tools in choices)
        found = next(filter(None, candidates), [])
        return [call | {"id": self.new_id("toolu")} for call in (found * 2)[:2]]

    @cached_property
    def empty_call(self) -> Object | None:
        """A call of a tool that takes no arguments."""
        bare = [tool for tool in self._tools if not _takes_arguments(tool)]
        if not any(call["input"] for call in self.calls):
            # No call has arguments, so this kind needs a schema that explicitly lists none.
            bare = [tool for tool in bare if "properties" in as_object(tool["input_schema"])]
        calls = self._direct_calls(tool for tool in bare if not self._is_output(tool))
        return self._with_id(next((call for call in calls if not call["input"]), None))

    @cached_property
    def output_call(self) -> Object | None:
        """A call that may end the loop. If a call is forced, the mock tries each tool in turn."""
        outputs = [tool for tool in self._tools if self._is_output(tool)]
        if any(as_text(tool["name"]) in self.last_called for tool in outputs):
            outputs = []  # The loop went on after that call.
        tools = outputs + self._tools if self.is_forced else outputs
        return self._with_id(next(self._direct_calls(tools), None))

    @cached_property
    def code_and_call(self) -> list[Object]:
        """A code execution call and the client call that it makes, if code may call a tool."""
        call = next(self._client_calls(self._tools, CODE_PREFIX), None)
        if call is None or self.is_forced or not self.allows_several:
            return []
        program = f"print(await {call['name']}({call['input']!r}))"
        code = self._server_call("code_execution", {"code": program})
        caller = call["caller"] | {"tool_id": code["id"]}
        return [code, call | {"id": self.new_id("toolu"), "caller": caller}]

    @cached_property
    def server_call(self) -> Object | None:
        for tool in filter(lambda tool: _caller(tool, DIRECT_CALLER), self._tools):
            for name, known in SERVER_TOOLS.items():
                if known.input and as_text(tool.get("type")).startswith(PROVIDERS[name]):
                    return self._server_call(name, known.input)
        return None

    def preamble(self, words: str) -> list[Object]:
        """Returns the text that precedes a call. A forced call has none."""
        return [] if self.is_forced else [text(words)]

    def final_text(self, words: str) -> Object:
        """Returns the final text block, in the output format that the request asks for."""
        exchange = as_object(self.body.get("output_config")).get("format")
        schema = as_object(exchange or self.body.get("output_format")).get("schema")
        value = example_of(schema, self.choices) if schema else None
        return text(words if value is None else orjson.dumps(value).decode())

    def _is_output(self, tool: Object) -> bool:
        name = as_text(tool["name"])
        return name in self.output_tools or name.startswith(_OUTPUT_PREFIX)

    def _with_id(self, call: Object | None) -> Object | None:
        return call and call | {"id": self.new_id("toolu")}

    def _direct_calls(self, tools: Iterable[Object]) -> Iterator[Object]:
        return self._client_calls(tools, DIRECT_CALLER)

    def _client_calls(self, tools: Iterable[Object], caller: str) -> Iterator[Object]:
        for tool in tools:
            if (allowed := _caller(tool, caller)) and (input := self._input(tool)) is not None:
                call = {"type": "tool_use", "name": tool["name"], "input": input}
                yield call | {"caller": {"type": allowed}}

    def _input(self, tool: Object) -> Object | None:
        if (kind := as_text(tool.get("type"))) in ("", "custom"):
            given = as_list(tool.get("input_examples"))
            return example_of(tool.get("input_schema"), self.choices, given)
        return next((v for start, v in _DEFINED_INPUTS.items() if kind.startswith(start)), None)

    def _server_call(self, name: str, input: Object) -> Object:
        call = {"type": "server_tool_use", "id": self.new_id("srvtoolu")}
        return call | {"name": name, "input": input}


def _takes_arguments(tool: Object) -> bool:
    return "input_schema" not in tool or bool(as_object(tool["input_schema"]).get("properties"))


def _caller(tool: Object, start: str) -> str | None:
    """Returns the first of the tool's allowed callers whose name has this prefix."""
    allowed = map(as_text, as_list(tool.get("allowed_callers")) or [DIRECT_CALLER])
    return next((caller for caller in allowed if caller.startswith(start)), None)
