"""Requests that look like faults and are none, each beside the fault that it resembles."""

import json
from decimal import Decimal
from typing import Literal

import anthropic
import pydantic
import pytest

from tests import builders as b
from tests.rules.harness import Watcher, errors, found
from tests.sdk import needs_new_sdk
from turnguard_rules import check
from turnguard_rules.wire import body as bodies


@pytest.mark.parametrize("given", [None, "{}", b"{}", 4])
def test_the_library_refuses_what_is_not_parsed_json(given):
    with pytest.raises(TypeError, match="parsed JSON"):
        check(given)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"eager_input_streaming": True}, []),
        ({"allowed_callers": ["direct"]}, []),
        ({"allowed_callers": [b.CODE_VERSION]}, ["error tools-changed tools"]),
    ],
)
def test_only_a_real_edit_changes_a_tool_while_a_call_is_open(fields, expected):
    turn = b.mixed_turn()
    assert found(turn.reply(tools=[b.WEB_SEARCH, b.tool(**fields)]), turn) == expected


@pytest.mark.parametrize("blocks", [[b.thinking(signature=""), b.call()], [b.call("stock:0")]])
def test_another_vendors_reply_may_be_echoed_as_it_came(blocks):
    turn = b.opening(b.response(*blocks, model="kimi-k2"), model="kimi-k2")

    assert errors(Watcher(turn).review(turn.reply()).findings) == []
    assert errors(Watcher().review(turn.reply(model=b.MODEL)).findings) != []


def test_a_fallback_credit_retry_is_not_told_to_add_a_container():
    turn = b.programmatic_turn()
    body = turn.reply(without=["container"])

    assert errors(Watcher(turn).review(body | {"fallback_credit_token": "credit"}).findings) == []
    assert found(body, turn) == ["error container-missing container"]


def test_a_thread_is_checked_again_one_turn_after_its_token_rotated():
    first = b.client_turn(thread={"type": "create"})
    second = b.Exchange(first.reply_on_thread(), b.response(b.call("toolu_2"), id="msg_2"))
    watcher = Watcher(first)
    watcher.see(second.request, second.response, "new token")

    checked = watcher.review(second.reply_on_thread(*second.results, b.result("x")), "new token")

    assert errors(checked.findings) == ["error tool-result-orphan messages.0.content.1"]


@pytest.mark.parametrize("filler", [",", '\\",[{', "\\", '"'])
def test_only_values_count_toward_the_limit_on_values(filler):
    text = filler * 3 * bodies.MAX_VALUES

    assert not bodies.has_too_many_values(json.dumps([text, 1, text]).encode())
    assert bodies.has_too_many_values(json.dumps([text, *[1] * bodies.MAX_VALUES]).encode())


ASK = b.user(b.QUESTION)
REFERENCE = {
    "type": "object",
    "additionalProperties": False,
    "properties": {"lamp": {"type": "object", "$ref": "#/$defs/Lamp"}},
    "$defs": {"Lamp": {"type": "object", "additionalProperties": False}},
}
LATER_RESPONSE = (
    b.assistant(b.server_call(), b.call()),
    b.user(b.result()),
    b.assistant(b.server_result(), "So far:\n"),
)


@pytest.mark.parametrize(
    "body",
    [
        b.request(
            ASK,
            tools=[b.CODE_EXECUTION],
            tool_choice={"type": "tool", "name": "bash_code_execution"},
        ),
        b.request({"role": "system", "content": "", "output_config": {"effort": "low"}}, ASK),
        b.request(ASK, b.assistant(b.compaction(), "So far:\n")),
        b.request(ASK, *LATER_RESPONSE, tools=[b.WEB_SEARCH, b.STOCK]),
        b.request(ASK, tools=[b.tool(strict=True, input_schema=REFERENCE)]),
    ],
)
def test_what_the_api_may_take_is_no_error(body):
    assert errors(check(body)) == []


@needs_new_sdk
def test_the_sdks_own_schemas_are_sound():
    class Lamp(pydantic.BaseModel):
        kind: Literal["lamp"]
        watts: int = pydantic.Field(gt=0)

    class Order(pydantic.BaseModel):
        first: Lamp | None
        rest: list[Lamp] = pydantic.Field(min_length=2)
        notes: dict[str, Decimal]
        minimum: int

    strict = b.tool("strict", strict=True, input_schema=anthropic.transform_schema(Order))
    loose = b.tool(input_schema=Order.model_json_schema())

    assert check(b.request(ASK, tools=[strict, loose])) == []
    assert errors(check(b.request(ASK, tools=[loose | {"strict": True}]))) != []
