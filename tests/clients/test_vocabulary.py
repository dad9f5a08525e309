"""Fails when the installed SDK knows a name that the rules have not classified.

An unknown name is never a violation, so nothing else would notice. Decide what the new name
means for a turn, and add it to turnguard_rules/vocabulary.py.
"""

from typing import Annotated, Literal, get_args, get_origin, get_type_hints

import pytest
from anthropic import types
from anthropic.types import beta
from pydantic import BaseModel

from tests.sdk import needs_new_sdk
from turnguard_rules.model import vocabulary

pytestmark = needs_new_sdk


def leaves(annotation):
    """The classes and literal values in a type, through unions, lists and wrappers."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(arguments)
    if origin is Annotated:
        return leaves(arguments[0])
    if hasattr(annotation, "__value__"):
        return leaves(annotation.__value__)
    return set().union(*map(leaves, arguments)) if arguments else {annotation}


def hints_of(owner):
    if issubclass(owner, BaseModel):
        owner.model_rebuild()
        return {name: info.annotation for name, info in owner.model_fields.items()}
    return get_type_hints(owner)


def field(owners, name):
    """Whatever this field can hold, in any of these models or typed dicts."""
    hints = (hints_of(owner) for owner in owners if isinstance(owner, type))
    return set().union(*(leaves(hint[name]) for hint in hints if name in hint))


def names(owners, name="type"):
    return {value for value in field(owners, name) if isinstance(value, str)}


def of_type(kind, blocks):
    return [block for block in blocks if kind in names([block])]


class Surface:
    def __init__(self, response, message, tools):
        self.stop_reasons = names([response], "stop_reason")
        self.blocks_out = field([response], "content")
        self.blocks_in = field(leaves(message), "content")
        self.blocks = self.blocks_in | self.blocks_out
        self.tools = leaves(tools)


@pytest.fixture(params=["stable", "beta"])
def sdk(request):
    if request.param == "stable":
        return Surface(types.Message, types.MessageParam, types.ToolUnionParam)
    return Surface(beta.BetaMessage, beta.BetaMessageParam, beta.BetaToolUnionParam)


# Each test also expects one known name, so that it cannot pass by reading nothing.


def test_response_blocks(sdk):
    assert "server_tool_use" in (found := names(sdk.blocks_out))
    assert found - vocabulary.BLOCK_TYPES == set()


def test_request_blocks(sdk):
    assert "tool_result" in (found := names(sdk.blocks_in))
    assert found - vocabulary.BLOCK_TYPES == set()


def test_blocks_inside_a_result(sdk):
    assert "image" in (found := names(field(of_type("tool_result", sdk.blocks), "content")))
    assert found - vocabulary.NON_TEXT_RESULT_CONTENT == {"text"}


def test_stop_reasons(sdk):
    assert "pause_turn" in sdk.stop_reasons
    assert sdk.stop_reasons - vocabulary.STOP_REASONS == set()


def test_caller_types(sdk):
    found = names(field(sdk.blocks, "caller")) | names(sdk.tools, "allowed_callers")
    not_code = {name for name in found if not name.startswith(vocabulary.CODE_PREFIX)}
    assert not_code == {vocabulary.DIRECT_CALLER}


def test_server_tool_names(sdk):
    assert "web_search" in (found := names(of_type("server_tool_use", sdk.blocks), "name"))
    assert found - vocabulary.PROVIDERS.keys() == set()


def test_tool_types(sdk):
    assert "web_search_20250305" in (found := names(sdk.tools))
    assert {t for t in found if not t.startswith(vocabulary.KNOWN_TOOL_PREFIXES)} == {"custom"}
