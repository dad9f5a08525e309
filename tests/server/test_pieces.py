import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import CACHE, STOCK, assistant, call, request, result, user
from turnguard.server import pieces
from turnguard.server.toolsets import Toolsets

SPELLINGS = [{"separators": (",", ":")}, {}, {"indent": 2}, {"sort_keys": True}]
LOOKALIKE = {"messages": [{"role": "user", "content": "a"}, {"content": "b", "role": "user"}]}


@pytest.fixture(autouse=True, scope="module")
def _short_runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "RUN_BYTES", 400)
        yield


def parse(data, earlier=None):
    steps = pieces.Splitter(data).parse(earlier.runs if earlier else None, Toolsets())
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value


def history(rounds, input=None):
    pairs = (
        (assistant(call(f"toolu_{n}", input=input or {})), user(result(f"toolu_{n}")))
        for n in range(rounds)
    )
    return [user("Hi"), *(message for pair in pairs for message in pair)]


def marked(messages):
    return request(*messages[:-1], user(result("toolu_last", cache_control=CACHE)), tools=[STOCK])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "after",
    [
        marked(history(41)),
        {"system": "It is noon."} | marked(history(41)),
        marked([*history(41)[:20], user(result("toolu_9", "[cleared]")), *history(41)[21:]]),
        marked(history(41)[4:]),
    ],
    ids=["grown", "a new system prompt", "an old result cleared", "a sliding window"],
)
def test_a_follow_up_shares_most_of_its_history(spelling, after):
    earlier = parse(json.dumps(marked(history(40)), **spelling).encode())

    parsed = parse(json.dumps(after, **spelling).encode(), earlier)

    assert parsed.body == after
    lent = set(map(id, earlier.body["messages"]))
    assert sum(id(message) in lent for message in parsed.body["messages"]) > 60


@settings(derandomize=True, database=None, max_examples=600, deadline=None)
@given(
    spelling=st.sampled_from(SPELLINGS),
    lookalike=st.sampled_from(["before", "inside", "after", "nowhere"]),
    place=st.floats(0, 1),
    removed=st.integers(0, 3),
    inserted=st.sampled_from(
        [b"", b"x", b'"', b"]", b"},{", b'],"messages":[', b'"role":"user"},{', b"1,", b"-"]
    ),
)
def test_whatever_was_sent_the_pieces_give_the_true_body_or_none(
    spelling, lookalike, place, removed, inserted
):
    def body(rounds):
        messages = history(rounds, LOOKALIKE if lookalike == "inside" else None)
        others = {"metadata": LOOKALIKE, "z": LOOKALIKE["messages"] * 4}
        before, after = (others if lookalike == side else {} for side in ("before", "after"))
        return before | {"messages": messages} | after

    earlier_data, data = (json.dumps(body(rounds), **spelling).encode() for rounds in (15, 16))
    at = int(place * len(data))
    data = data[:at] + inserted + data[at + removed :]

    parsed = parse(data, parse(earlier_data))

    assert parsed is None or orjson.dumps(parsed.body) == orjson.dumps(orjson.loads(data))
