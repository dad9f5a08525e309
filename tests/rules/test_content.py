import base64
import struct

import pytest

from tests.builders import (
    CODE_VERSION,
    QUESTION,
    assistant,
    call,
    code,
    code_result,
    compaction,
    fallback,
    image,
    inline,
    png,
    request,
    result,
    server_call,
    server_result,
    system,
    text,
    thinking,
    user,
)
from tests.rules.harness import Watcher, brief, found
from turnguard_rules import repair

ASK = user(QUESTION)
NOTE = system("Be brief.")


@pytest.mark.parametrize(
    ("message", "place"),
    [
        ({"role": "developer", "content": "Hi."}, "role"),
        ({"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]}, "tool_calls"),
        ({"role": "user", "content": text()}, "content"),
        ({"role": "user", "content": ["Hi."]}, "content.0"),
        (user({"type": "input_text", "text": "Hi."}), "content.0"),
    ],
)
def test_a_foreign_message(message, place):
    assert found(request(ASK, message)) == [f"error foreign-shape messages.1.{place}"]


def test_foreign_tools():
    tools = [{"type": "function", "function": {"name": "stock"}}]
    assert found(request(ASK, tools=tools, tool_choice="auto")) == [
        "error foreign-shape tools.0.type",
        "error foreign-shape tool_choice",
    ]


def test_an_unknown_block_may_have_any_field():
    assert found(request(ASK, assistant({"type": "hologram", "index": 1}), ASK)) == []


def test_a_server_call_sent_as_a_client_call_gets_its_type_back():
    body = request(ASK, assistant(call("srvtoolu_1", "web_search"), server_result()), ASK)
    assert "error call-replayed messages.1.content.0" in found(body)
    assert repair(body).request == request(ASK, assistant(server_call(), server_result()), ASK)


def test_a_server_call_answered_as_a_client_call():
    turn = assistant(call("srvtoolu_1", "web_search"), "Four.")
    body = request(ASK, turn, user(result("srvtoolu_1"), "Go on."), assistant("Hm."), ASK)
    assert found(body) == ["error call-replayed messages.1.content.0"]
    assert repair(body, unsafe=True).request["messages"][1:3] == [
        assistant(text("Four.")),
        user(text("Go on.")),
    ]


def test_a_foreign_server_id_is_renamed_wherever_it_stands():
    def history(id):
        nested = server_call("srvtoolu_2", caller={"type": CODE_VERSION, "tool_id": id})
        turn = assistant(code(id), nested, server_result("srvtoolu_2"), code_result(id))
        return request(ASK, turn, ASK)

    assert repair(history("call-1")).request == history("srvtoolu_call_1")


def test_a_call_before_a_fallback_may_stay_but_not_be_answered():
    turn = assistant(call("a"), fallback(), call("b"))
    assert found(request(ASK, turn, user(result("b")))) == []
    assert found(request(ASK, turn, user(result("a"), result("b")))) == [
        "warning call-replayed messages.1.content.0"
    ]


@pytest.mark.parametrize(
    ("messages", "index"),
    [
        ([NOTE, ASK], 0),
        ([ASK, NOTE, NOTE, ASK], 1),
        ([ASK, assistant("Four."), NOTE], 2),
        ([ASK, assistant(call()), NOTE, user(result()), assistant("Four."), ASK], 2),
    ],
)
def test_a_misplaced_system_message(messages, index):
    assert found(request(*messages)) == [f"error system-message-misplaced messages.{index}"]


@pytest.mark.parametrize(
    "messages",
    [
        [ASK, NOTE, NOTE, assistant("Four."), ASK],
        [ASK, assistant(server_call(), server_result()), NOTE],
        [system() | {"output_config": {"effort": "low"}}, ASK],
    ],
)
def test_a_system_message_in_its_place(messages):
    assert found(request(*messages)) == []


def test_system_messages_inside_a_pair_are_moved_in_order():
    pair, other = [ASK, assistant(call()), user(result())], system("Be kind.")
    assert repair(request(*pair[:2], NOTE, other, pair[2])).request == request(*pair, NOTE, other)


@pytest.mark.parametrize(
    ("blocks", "fields", "expected"),
    [
        (["It is\n"], {}, ["error prefill-malformed messages.1.content"]),
        ([thinking()], {}, ["error prefill-malformed messages.1.content.0"]),
        (["It is ", "{"], {}, []),
        (
            ["It is "],
            {"resumption": {"type": "enabled"}},
            ["warning prefill-malformed messages.1.content"],
        ),
    ],
)
def test_the_final_assistant_message(blocks, fields, expected):
    assert found(request(ASK, assistant(*blocks), **fields)) == expected


def jpeg(width, metadata=0):
    segment = b"\xff\xe1" + struct.pack(">H", metadata + 2) + bytes(metadata)
    return b"\xff\xd8" + segment + b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, 1, width, 3)


def webp(width):
    return b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + (width - 1).to_bytes(3, "little") + bytes(3)


@pytest.mark.parametrize(
    ("block", "place"),
    [
        (inline(png(), "image/jpeg"), "media_type"),
        (inline(jpeg(4), "image/jpg"), "media_type"),
        (inline(b"<html>Not found</html>"), "data"),
        (inline(b"BM" + bytes(40), "image/bmp"), "media_type"),
        (inline(""), "data"),
        (inline("https://example.com/lamp.png"), "data"),
        (inline(png(), "application/pdf", "document"), "data"),
    ],
)
def test_media_that_is_not_what_it_says(block, place):
    body = request(ASK, assistant(call()), user(result(content=[block])), assistant("Hm."), ASK)
    assert found(body) == [f"error media-invalid messages.2.content.0.content.0.source.{place}"]
    assert repair(body, unsafe=True).findings == []


@pytest.mark.parametrize(
    "block",
    [
        inline(base64.encodebytes(png() + bytes(3000)).decode()),
        inline("[media:70 bytes:0123456789ab]"),
        inline(b"\n\n%PDF-1.7", "application/pdf", "document"),
        inline(b"\xff\xd8\xff" + b"\xff" * 300, "image/jpeg"),
        inline(png(8000, 8000)),
    ],
)
def test_media_that_passes(block):
    assert found(request(user(block))) == []


def test_a_data_url_loses_its_prefix():
    block = inline(png())
    body = request(user(inline("data:image/png;base64," + block["source"]["data"])))
    assert repair(body).request == request(user(block))


def test_a_wrong_label_is_judged_by_the_model_of_this_request():
    watcher, later = Watcher(), [assistant("Seen."), ASK, assistant("Four."), ASK]
    body = request(user(inline(png(), "image/gif")), *later)
    excused = watcher.review(body | {"model": "claude-3-5-sonnet-20240620"})
    assert [finding.severity for finding in excused.findings] == ["note"]
    assert brief(watcher.review(body).findings) == [
        "error media-invalid messages.0.content.0.source.media_type"
    ]


@pytest.mark.parametrize(
    "block",
    [
        inline(png(4, 8001)),
        inline(jpeg(8001, metadata=60_000), "image/jpeg"),
        inline(webp(8001), "image/webp"),
    ],
)
def test_an_image_over_the_limit(block):
    assert found(request(user(block))) == ["error image-too-large messages.0.content.0"]
    assert found(request(user(block), assistant(compaction()), ASK)) == []


@pytest.mark.parametrize(
    ("width", "others", "severity"),
    [(3001, 19, None), (2000, 20, None), (2001, 20, "warning"), (3001, 20, "error")],
)
def test_an_old_image_among_many(width, others, severity):
    body = request(user(inline(png(width))), assistant("Seen."), user(*[image()] * others))
    assert found(body) == ([f"{severity} image-too-large messages.0.content.0"] if severity else [])
