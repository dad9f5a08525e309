"""Messages from other projects' bug reports, each with a request that would earn it."""

import json

import pytest

from tests import builders as b
from tests.rules.test_rejections import located
from turnguard_rules import check, repair
from turnguard_rules.wire.body import parse_body
from turnguard_rules.wire.errors import own_error

ASK = b.user(b.QUESTION)
TEXT = {"type": "string"}
OUTPUT, FIELD = "output_config.format.schema", "output_config.format.schema.properties.it"
BEDROCK = 'Malformed input request: #: subject must not be valid against schema {"required":["messages"]}#:'  # noqa: E501


def asking_for(schema):
    properties = {"day": TEXT | {"format": "date"}, "it": schema}
    root = {"type": "object", "additionalProperties": False, "properties": properties}
    return b.request(ASK, output_config={"format": {"type": "json_schema", "schema": root}})


def answered(content="4", name="stock"):
    messages = ASK, b.assistant(b.call(name=name)), b.user(b.result() | {"content": content})
    return b.request(*messages, tools=[b.STOCK])


def replied(*blocks):
    return b.request(ASK, b.assistant(*blocks), ASK)


DEFERRED = b.request(
    ASK, tools=[b.STOCK, b.tool("late", defer_loading=True, cache_control=b.CACHE)]
)
MID_SYSTEM = b.request(ASK, b.system("Be brief."))


@pytest.mark.parametrize(
    ("message", "body", "path", "words"),
    [
        (
            f"{OUTPUT}: Invalid schema: Enum value 'low' does not match declared type '['string']'",
            asking_for({"type": ["string", "null"], "enum": ["low", None]}),
            f"{FIELD}.enum.0",
            "`type` beside its `enum`",
        ),
        (f"{OUTPUT}: Empty schema ({{}}) is not supported.", asking_for({}), FIELD, "has no type"),
        (
            f"{OUTPUT}: For 'string' type, format 'path' is not supported",
            asking_for(TEXT | {"format": "path"}),
            f"{FIELD}.format",
            "not supported in a strict schema",
        ),
        (
            f"{BEDROCK} extraneous key [stream] is not permitted",
            b.request(ASK, stream=True),
            "stream",
            "not a field",
        ),
        (
            f"{BEDROCK} required key [max_tokens] not found",
            {"messages": [ASK]},
            "max_tokens",
            "missing from the request",
        ),
        (
            "messages.1.content.0.thinking.thinking: Field required",
            replied({"type": "thinking", "signature": "sig"}, b.text()),
            "messages.1.content.0",
            "`thinking` is required",
        ),
        (
            "messages.1: The final block in an assistant message cannot be `thinking`.",
            replied(b.text(), b.thinking()),
            "messages.1.content.1",
            "cut off while thinking",
        ),
        (
            "Advisor tool result content could not be processed.",
            replied(b.server_call(name="advisor"), b.server_result(name="advisor")),
            "messages.1.content.1",
            "result of advisor",
        ),
        (
            "Tool definitions/code execution functions cannot be mixed with other content",
            answered([b.text(), {"type": "tool_reference", "tool_name": "stock"}]),
            "messages.2.content.0",
            "`tool_reference` beside",
        ),
        (
            "Unsupported document file format: application/octet-stream.",
            b.request(b.user({"type": "document", "source": {"type": "file", "file_id": "f"}})),
            "messages.0.content.0",
            "was uploaded as",
        ),
        ("role 'system' is not supported on this model", MID_SYSTEM, "messages.1", "The role"),
        (
            "output_config.effort 'max' is not supported when thinking is disabled on this model.",
            b.request(ASK, output_config={"effort": "max"}, thinking={"type": "disabled"}),
            "output_config.effort",
            "does not offer",
        ),
        (
            "diagnostics.previous_message_id: must be the `id` from a prior response",
            b.request(ASK, diagnostics={"previous_message_id": "gen-1"}),
            "diagnostics.previous_message_id",
            "is not the id",
        ),
    ],
)
def test_a_fault_that_no_rule_predicts_is_placed(message, body, path, words):
    rejection = located(message, body)

    assert (rejection["path"], rejection["verdict"]) == (path, "unexplained")
    assert words in rejection["cause"]


@pytest.mark.parametrize(
    ("message", "body", "rule"),
    [
        (
            "messages.1.content.0.tool_use.name: String should have at most 200 characters",
            answered(name="stock " * 50),
            "tool-use-malformed",
        ),
        (
            "messages.1.content.0.tool_use.name: String should have at least 1 character",
            answered(name=""),
            "tool-use-malformed",
        ),
        (
            "messages.2.content.0.tool_result.content.0: Input should be a valid dictionary",
            answered(["4"]),
            "tool-result-content",
        ),
        (
            "Tool 'late' cannot have both defer_loading=true and cache_control set.",
            DEFERRED,
            "cache-control-misplaced",
        ),
        (
            "messages.0.content.0.image.source.base64.media_type: Input should be 'image/png'",
            b.request(b.user(b.inline(b"%PDF-1.7", "application/pdf"))),
            "media-invalid",
        ),
        (
            "messages.2: Did not find 1 `tool_result` block(s) at the beginning of this message.",
            replied(b.call()),
            "tool-result-missing",
        ),
    ],
)
def test_a_predicted_fault_is_confirmed_and_repaired(message, body, rule):
    rejection = located(message, body)

    assert (rejection["rule"], rejection["verdict"]) == (rule, "confirmed")
    assert not repair(body, unsafe=True).has_errors


def test_a_model_that_vertex_has_not_enabled_confirms_nothing():
    rejection = located("Project `1` is not allowed to use Publisher Model `m`", replied(b.call()))

    assert (rejection["kind"], rejection["verdict"]) == ("account", None)


@pytest.mark.parametrize(
    ("returned", "content"),
    [
        ({"lamps": 4}, [b.text('{"lamps": 4}')]),
        (4, [b.text("4")]),
        (b.image(), [b.image()]),
        (["Four.", {"id": 1}, b.image()], [b.text("Four."), b.text('{"id": 1}'), b.image()]),
    ],
)
def test_a_tools_raw_return_value_is_safely_made_blocks(returned, content):
    assert repair(answered(returned)).request == answered(content)


def test_an_integer_that_the_parser_rounded_is_not_written_back():
    sent = parse_body(json.dumps(answered({"id": 12345678901234567890123})).encode())

    assert repair(sent, unsafe=True).edits == []


def test_a_client_call_gives_up_an_id_that_a_server_call_has():
    blocks = b.call("same"), b.server_call("same"), b.server_result("same")
    mended = repair([ASK, b.assistant(*blocks), b.user(b.result("same"))])

    assert not mended.has_errors
    assert [len(message["content"]) for message in mended.request[1:]] == [3, 1]


def test_another_turnguards_block_confirms_the_same_finding():
    body = replied(b.call())
    [finding] = check(body)
    message = own_error(400, str(finding)).body["error"]["message"]

    assert located(message, body)["rule"] == finding.rule
    assert "a turnguard proxy or mock" in located(message, answered())["cause"]


@pytest.mark.parametrize(
    ("message", "body"),
    [
        ("All tools cannot be deferred.", replied(b.text(index=0)) | {"tools": [b.STOCK]}),
        (
            "When thinking is disabled, an `assistant` message cannot contain `thinking`.",
            b.request(ASK, thinking={"type": "enabled", "budget_tokens": 5}),
        ),
    ],
)
def test_a_finding_of_another_kind_confirms_nothing(message, body):
    assert check(body) != []
    assert located(message, body)["verdict"] == "unexplained"


def test_a_word_file_early_in_the_history_can_still_be_repaired():
    document = b.inline(b"PK\x03\x04" + bytes(40), "application/msword", "document")
    mended = repair([b.user(document), b.assistant("Hm."), ASK], unsafe=True)

    assert [edit.rule for edit in mended.edits] == ["media-invalid"]
