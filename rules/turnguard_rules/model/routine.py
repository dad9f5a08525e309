"""Recognises the routine messages that make up most of a history, without building their blocks.

A routine round is one assistant message of text, thinking and direct calls, and one user message
that answers those calls in order. No rule finds an error in such a round, so old ones are skipped.
These schemas are far narrower than the API's. What does not fit them is left to the rules.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, ValidationError, convert, field

from turnguard_rules.model.facts import SIDES, Facts
from turnguard_rules.model.message import features_of_types
from turnguard_rules.model.shape import Json
from turnguard_rules.model.vocabulary import (
    MAX_CALL_NAME_LENGTH,
    SERVER_ID_PREFIXES,
    TOOL_RESULT,
    TOOL_USE,
    VALID_ID,
)

_CLIENT_ID = rf"\A(?!{'|'.join(SERVER_ID_PREFIXES)}){VALID_ID.pattern}\Z"
_NotEmpty = Annotated[str, Meta(min_length=1)]
_NotBlank = Annotated[str, Meta(pattern=r"\S")]


class _Closed(Struct, forbid_unknown_fields=True, gc=False):
    """Any other field, such as a cache marker or a status, may matter to a rule."""


class _Text(_Closed, tag="text"):
    text: _NotBlank
    citations: None = None
    id: ClassVar[str] = ""


class _Thinking(_Closed, tag="thinking"):
    thinking: str
    signature: _NotEmpty
    id: ClassVar[str] = ""


class _Call(_Closed, tag=TOOL_USE):
    id: Annotated[str, Meta(pattern=_CLIENT_ID)]
    name: Annotated[str, Meta(min_length=1, max_length=MAX_CALL_NAME_LENGTH)]
    input: dict[Any, Any]
    caller: dict[Literal["type"], Literal["direct"]] | None = None


class _ResultText(_Closed):
    # msgspec would not insist on a tag here, because there is no other type to choose from.
    type: Literal["text"]
    text: _NotEmpty


class _Result(_Closed, tag=TOOL_RESULT):
    id: _NotEmpty = field(name="tool_use_id")
    content: _NotEmpty | Annotated[list[_ResultText], Meta(min_length=1)]
    is_error: bool | None = None


class _Assistant(_Closed, tag_field="role", tag="assistant"):
    content: _NotBlank | list[_Text | _Thinking | _Call]


class _User(_Closed, tag_field="role", tag="user"):
    content: _NotBlank | list[_Result | _Text]


# msgspec would analyse a union of the two again on every call.
_BY_ROLE: dict[str, Any] = {"assistant": _Assistant, "user": _User}


def routine_facts(data: Json) -> Facts | None:
    """Returns the facts of a routine message, or None for any other."""
    try:
        message = convert(data, _BY_ROLE[data["role"]])
    except (ValidationError, KeyError, TypeError, UnicodeEncodeError):
        return None
    if isinstance(blocks := message.content, str):
        blocks = [_Text(blocks)]
    ids = tuple([block.id for block in blocks if block.id])
    layout = _layout(message.__class__, *map(type, blocks))
    if layout is None or (len(ids) > 1 and len(set(ids)) < len(ids)):
        return None
    return Facts(*layout, ids, is_routine=True)


def is_routine_round(messages: Sequence[Facts]) -> bool:
    if len(messages) != 2:
        return False
    said, answer = messages
    is_in_order = said.side == "a" and answer.side == "u" and said.ids == answer.ids
    return is_in_order and said.is_routine and answer.is_routine


@lru_cache(maxsize=256)
def _layout(*classes: type[_Closed]) -> tuple[str, frozenset[str]] | None:
    """Takes the classes of a message and its blocks. Returns its side and its features."""
    role, *types = (str(each.__struct_config__.tag) for each in classes)
    if not types or TOOL_RESULT in types[types.count(TOOL_RESULT) :]:
        return None
    return SIDES[role], features_of_types(role, types)
