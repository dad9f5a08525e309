"""The kinds of turn that the probe asks a model for, and the mistakes that it makes in each."""

from collections.abc import Callable
from dataclasses import dataclass

from turnguard_rules import pending_server_calls
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.model.vocabulary import TOOL_USE

# Room for a model that thinks before it calls.
MAX_TOKENS = 2048

# This version runs no code, so that a mixed turn is not also a programmatic turn.
_SEARCH: Object = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}
_CODE: Object = {"type": "code_execution_20260120", "name": "code_execution"}
_ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
_PRICE: Object = {"name": "check_price", "description": "Price an item.", "input_schema": _ITEM}
_STOCK: Object = {
    "name": "check_stock",
    "description": "Count the units of one item in the warehouse. Returns a number.",
    "input_schema": _ITEM,
}


_TEXT = {"type": "text", "text": "Keep the answer short."}


@dataclass(frozen=True, slots=True)
class Mistake:
    """Breaks a correct continuation by changing one thing, in a copy."""

    name: str
    make: Callable[[Object], Object]


def _results(request: Object) -> list[Object]:
    return list(request["messages"][-1]["content"])


def _answering(request: Object, blocks: list[Object]) -> Object:
    return request | {"messages": [*request["messages"][:-1], {"role": "user", "content": blocks}]}


def _drop_a_result(request: Object) -> Object:
    # After a lone call the turn would be empty, which the API refuses for another reason.
    return _answering(request, _results(request)[:-1] or [_TEXT])


def _edit_last_tool(request: Object) -> Object:
    *others, last = request["tools"]
    return request | {"tools": [*others, last | {"description": "Count the units in the shop."}]}


MISSING_RESULT = Mistake("missing result", _drop_a_result)
TEXT_BEFORE = Mistake("text before results", lambda r: _answering(r, [_TEXT, *_results(r)]))
TEXT_AFTER = Mistake("text after results", lambda r: _answering(r, [*_results(r), _TEXT]))
TOOL_REMOVED = Mistake("tool removed", lambda r: r | {"tools": r["tools"][1:]})
TOOL_EDITED = Mistake("tool edited", _edit_last_tool)
NO_CONTAINER = Mistake("no container", lambda r: {k: v for k, v in r.items() if k != "container"})


@dataclass(frozen=True, slots=True)
class ProbedTurn:
    name: str
    prompt: str
    tools: tuple[Object, Object]
    """TOOL_REMOVED removes the first tool, and TOOL_EDITED changes the last."""
    mistakes: tuple[Mistake, ...]
    leaves_call_open: bool = True
    """Whether a continuation may consume an open server call, so that each needs a new turn."""

    @property
    def max_requests(self) -> int:
        continuations = 1 + len(self.mistakes)
        return continuations + (continuations if self.leaves_call_open else 1)

    def opening(self, model: str) -> Object:
        messages = [{"role": "user", "content": self.prompt}]
        return {
            "model": model,
            "max_tokens": MAX_TOKENS,
            "tools": list(self.tools),
            "messages": messages,
        }


_ANYWHERE = (
    MISSING_RESULT,
    TEXT_AFTER,
    TOOL_REMOVED,
    TOOL_EDITED,
)
CLIENT_ONLY = ProbedTurn(
    "client-only",
    "Call check_stock for 'lamp' and for 'chair', both at once. Then give the total.",
    (_PRICE, _STOCK),
    (*_ANYWHERE, TEXT_BEFORE),
    leaves_call_open=False,
)
MIXED = ProbedTurn(
    "mixed",
    "Make three tool calls at once, in parallel, without waiting for any result: web_search for "
    "'desk lamp price', check_stock for 'lamp' and check_stock for 'chair'. Then sum up in a line.",
    (_SEARCH, _STOCK),
    _ANYWHERE,
)
PROGRAMMATIC = ProbedTurn(
    "programmatic",
    "Run code that calls check_stock for 'lamp' and for 'chair' with asyncio.gather, and prints "
    "the total.",
    (_CODE, _STOCK | {"allowed_callers": [_CODE["type"]]}),
    (*_ANYWHERE, NO_CONTAINER),
)
KINDS = {kind.name: kind for kind in (CLIENT_ONLY, MIXED, PROGRAMMATIC)}


def client_calls(response: Object) -> list[Block]:
    return [block for block in read_blocks((), response.get("content")) if block.type == TOOL_USE]


def kind_of(response: Object) -> ProbedTurn | None:
    calls = client_calls(response)
    if response.get("stop_reason") != TOOL_USE or not calls:
        return None
    if any(call.from_code for call in calls):
        return PROGRAMMATIC if as_object(response.get("container")).get("id") else None
    return MIXED if pending_server_calls(response) else CLIENT_ONLY
