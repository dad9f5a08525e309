import json
import random

import pytest

from tests.builders import (
    CONTAINER,
    call,
    code,
    code_call,
    compaction,
    events,
    fallback,
    response,
    server_call,
    server_result,
    sse,
    text,
    thinking,
)
from tests.rules.harness import ScriptedSdk
from tests.sdk import needs_new_sdk
from tests.shared_data import streams
from turnguard_rules.model.delivery import Delivery
from turnguard_rules.wire.assembler import Assembler

ANSWER = response(
    thinking(),
    "Vier Lämpchen 💡",
    code(),
    code_call(input={"item": "lamp"}),
    call("toolu_2", input={"item": "chair"}),
    container=CONTAINER,
)
STREAM = sse(events(ANSWER))
START = {"type": "message_start", "message": response()}
STOP = {"type": "message_stop"}


def fed(*chunks):
    assembler = Assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    return assembler


def assembled(*middle):
    return fed(sse([START, *middle, STOP]))


def block(start, *deltas, index=0, **stop):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index, **stop}


def json_delta(piece):
    return {"type": "input_json_delta", "partial_json": piece}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_stream_cut_at_any_byte_assembles_the_same(newline):
    data = STREAM.replace(b"\n", newline)
    for cut in range(len(data) + 1):
        assembler = fed(data[:cut], data[cut:])
        assert (assembler.complete, assembler.message()) == (True, ANSWER), cut


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_byte_by_byte_while_someone_reads_the_message_so_far(newline):
    assembler = Assembler()
    for byte in STREAM.replace(b"\n", newline):
        assembler.feed(bytes([byte]))
        assembler.message()
    assert (assembler.message(), assembler.unread) == (ANSWER, set())


def test_only_message_stop_completes_a_response():
    assert not fed(STREAM[:-1]).complete
    assert not fed(sse([{"type": "message_delta", "delta": {}}, STOP])).complete


def test_message_start_may_hold_the_whole_message():
    assert fed(sse([{**START, "message": ANSWER}, STOP])).message() == ANSWER


@pytest.mark.parametrize("deltas", [[], [json_delta("")]])
def test_input_that_came_with_its_block_is_kept(deltas):
    whole = code_call(input={"item": "lamp"})
    assert assembled(*block(whole, *deltas)).message()["content"] == [whole]


def test_blocks_that_arrive_complete():
    answer = response(server_call(), server_result(), {"type": "redacted_thinking", "data": "x"})
    assert fed(sse(events(answer))).message() == answer


def test_input_that_was_cut_off_is_kept_as_text():
    start, delta, stop = block(call(), json_delta('{"item": "la'))
    for assembler in (assembled(start, delta, stop), assembled(start, delta)):
        assert assembler.message()["content"] == [call(input='{"item": "la')]
    assert fed(sse([START, start])).message()["content"] == [call(input="")]


def test_citations_are_added():
    deltas = [{"type": "citations_delta", "citation": {"n": n}} for n in (1, 2)]
    content = assembled(*block(text(citations=None), *deltas)).message()["content"]
    assert content == [text(citations=[{"n": 1}, {"n": 2}])]


def test_a_signature_and_a_summary_are_set():
    summary = {"content": "Lamps.", "encrypted_content": "x"}
    assembler = assembled(
        *block(thinking(signature="old"), {"type": "signature_delta", "signature": "new"}),
        *block(compaction(), {"type": "compaction_delta", **summary}, index=1),
    )
    assert assembler.message()["content"] == [thinking(signature="new"), compaction(**summary)]


def test_a_fallback_takes_the_index_of_an_incomplete_block_and_names_the_model():
    cut = block(call(), json_delta('{"it'), incomplete=True)
    assembler = assembled(*cut, *block(fallback(to="claude-other")))
    assert assembler.message() == response(fallback(), model="claude-other")
    assert (assembler.complete, assembler.unread) == (True, set())


def test_message_delta_adds_news_and_erases_nothing():
    news = {"stop_reason": "refusal", "stop_details": {"type": "refusal"}}
    beside = {"context_management": {"applied_edits": []}, "input_transformations": []}
    usage = {"input_tokens": None, "output_tokens": 9}
    assembler = assembled(
        {"type": "message_delta", "delta": {"container": {"id": CONTAINER}}},
        {"type": "message_delta", "delta": {**news, "container": None}, "usage": usage, **beside},
    )
    assert assembler.message() == response(
        container={"id": CONTAINER},
        usage={"input_tokens": 10, "output_tokens": 9},
        **news,
        **beside,
    )


@pytest.mark.parametrize(
    "noise",
    [
        sse([{"type": "ping"}]),
        sse([{"type": "hum"}]),
        b": hello\n\n",
        b"event: x\ndata: [DONE]\n\n",
    ],
)
def test_noise_is_ignored(noise):
    assembler = fed(STREAM.replace(b"\n\n", b"\n\n" + noise))
    assert (assembler.complete, assembler.message()) == (True, ANSWER)


def test_padded_json_and_data_over_several_lines():
    data = STREAM.replace(b"}\n", b"}   \n").replace(b'{"type":', b'{\ndata:"type":')
    assert fed(data).message() == ANSWER


def test_an_unknown_delta_leaves_its_block_unread():
    assembler = assembled(*block(text()), *block(text(), {"type": "hum_delta"}, index=1))
    assert (assembler.complete, assembler.unread) == (True, {1})


def test_an_error_event_leaves_no_response():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    assembler = assembled(error)
    assert (assembler.complete, assembler.error) == (False, error)


@pytest.mark.parametrize(
    "damage",
    [
        b"event: content_block_delta\ndata: {\n\n",
        sse([{"type": "content_block_delta", "index": 7, "delta": {}}]),
        sse(block(text())),
        sse([START]),
    ],
)
def test_a_damaged_stream_is_read_to_its_end(damage):
    start, delta, _ = block(text(), {"type": "text_delta", "text": "!"})
    assembler = fed(sse([START, start, delta]), damage, sse([STOP]))
    assert assembler.complete
    assert not Delivery(violations=assembler.violations).is_reliable
    assert assembler.message()["content"][0] == text("Four.!")


def test_size_counts_an_unfinished_line_and_no_pings():
    assert fed(b"data: " + b"x" * 1000).size >= 1000
    assert fed(sse([{"type": "ping"}] * 100)).size == 0


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def essentials(message):
    fields = ("id", "model", "content", "stop_reason", "stop_sequence", "stop_details")
    return without_nulls(
        {field: message.get(field) for field in fields}
        | {"container": (message.get("container") or {}).get("id")}
        | {count: message["usage"].get(count) for count in ("input_tokens", "output_tokens")}
    )


@needs_new_sdk
def test_recorded_streams_assemble_as_in_the_sdk():
    sdk = ScriptedSdk()
    for name, data in streams():
        assembler = fed(data)
        assert (assembler.complete, assembler.violations) == (True, []), name
        theirs = json.loads(sdk.stream(data, beta=True).to_json(warnings=False))
        assert essentials(assembler.message()) == essentials(theirs), name


def delta_event(index, kind, field, piece, padding="", more=""):
    delta = f'{{"type":"{kind}","{field}":"{piece}"{more}}}'
    data = f'{{"type":"content_block_delta","index":{index},"delta":{delta}{padding}}}'
    return f"event: content_block_delta\ndata: {data}\n\n".encode()


@pytest.mark.parametrize("seed", range(20))
def test_a_burst_assembles_as_its_events_do_one_by_one(seed):
    chance = random.Random(seed)
    pieces = ["", "a ", " ", "ä💡", r"\"", r"\\", r"\n", r"\"}}\n\n", r"\ud83d\udca1", "} "]
    kinds = [
        (0, "text_delta", "text"),
        (1, "thinking_delta", "thinking"),
        (2, "text_delta", "text"),
    ]
    opening = [next(block(text(""), index=index)) for index in range(3)]
    chunks = [sse([START, *opening])]
    for _ in range(12):
        kind = chance.choice(kinds)
        for _ in range(chance.randrange(8)):
            more = ',"new":"field"' if chance.random() < 0.1 else ""
            odd = chance.choices([b"", b": ping\n\n", b": ", b"data: 1\n"], [30, 2, 1, seed % 2])
            piece, padding = chance.choice(pieces), " " * chance.randrange(3)
            chunks.append(odd[0] + delta_event(*kind, piece, padding, more))
    chunks.append(sse([STOP]))

    burst, singly = fed(b"".join(chunks)), fed(*chunks)

    assert (burst.message(), burst.violations) == (singly.message(), singly.violations)
