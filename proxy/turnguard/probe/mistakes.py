"""Ways to break a correct continuation. Each mistake changes one thing, in a copy."""

from collections.abc import Callable
from dataclasses import dataclass

from turnguard_rules.model.shape import Object

_TEXT = {"type": "text", "text": "Keep the answer short."}


@dataclass(frozen=True, slots=True)
class Mistake:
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
