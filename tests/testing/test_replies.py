"""The stand-ins' streams are as untidy as the API's."""

import json

import pytest

from tests import builders as b
from turnguard.testing.replies import events
from turnguard_rules.wire.assembler import Assembler

CITED = b.text("Four.") | {"citations": [{"type": "char_location", "cited_text": "4"}]}
HIDDEN = {"type": "thinking", "thinking": "", "signature": "sig"}


def parsed(reply, **options):
    return [json.loads(chunk.partition(b"data: ")[2]) for chunk in events(reply, **options)]


@pytest.mark.parametrize(
    ("block", "values"),
    [
        (b.call() | {"input": {}}, [""]),
        (b.call() | {"input": {"a": 1}}, ["", '{"a":1}']),
        (CITED, [CITED["citations"][0], "Four."]),
        (b.text(""), []),
        (HIDDEN, ["sig"]),
        (HIDDEN | {"thinking": "Hm."}, ["Hm.", "", "sig"]),
    ],
)
def test_a_block_has_the_deltas_that_the_api_gives_it(block, values):
    reply, assembler = b.response(block), Assembler()

    deltas = [e["delta"] for e in parsed(reply) if e["type"] == "content_block_delta"]
    assembler.feed(b"".join(events(reply)))

    assert [list(delta.values())[1] for delta in deltas] == values
    assert assembler.message()["content"] == [block]
    assert assembler.message()["usage"] == reply["usage"]


def test_pings_come_inside_and_between_blocks_and_the_json_is_padded():
    reply = b.response("One.", "Two.")

    kinds = [event["type"] for event in parsed(reply)]

    before_pings = [kinds[at - 1] for at, kind in enumerate(kinds) if kind == "ping"]
    assert before_pings == ["content_block_start", "content_block_stop"]
    assert any(chunk.endswith(b" }\n\n") for chunk in events(reply))


def test_the_end_may_count_only_the_output():
    assert list(parsed(b.response("One."), repeats_usage=False)[-2]["usage"]) == ["output_tokens"]
