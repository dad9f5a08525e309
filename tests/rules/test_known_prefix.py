"""A history that is recognised by its first bytes reads exactly as it does when it is new."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import QUESTION, assistant, call, request, result, user
from turnguard_rules.model import known_prefix, split_body
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.split_body import SplitBody


@pytest.fixture(autouse=True, scope="module")
def _small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(known_prefix, "CHUNK_BYTES", 16)
        yield


def read(data, cache, scope=""):
    body = SplitBody.of_bytes(data, cache, scope)
    if body is not None:
        body.parse_new()
    return body


def described(body):
    texts = [bytes(body.text(index)) for index in range(len(body))]
    mentions = [body.mentions_any({id}, stop) for id in "ab" for stop in range(len(body) + 1)]
    return body.whole, body.other_text, body.keys, body.sides, texts, mentions


def history(rounds):
    pairs = ([assistant(call(f"t{n}")), user(result(f"t{n}", str(n)))] for n in range(rounds))
    return [user(QUESTION), *(message for pair in pairs for message in pair)]


MESSAGES = st.lists(
    st.sampled_from(
        [user("Hi"), user('], "messages": ['), assistant(call("a")), user(result("b")), 12, 123, []]
    ),
    max_size=8,
)
LAYOUTS = st.sampled_from(
    [
        '{"messages":%(new)s}',
        '{"model": "m",\n"messages" : %(new)s, "tools": [1]}',
        '{"metadata":{"messages":%(old)s},"messages":%(new)s}',
        '{"metadata":{"messages":%(new)s}}',
        '{"messages":%(old)s,"messages":%(new)s}',
        '{"x\\"messages":%(old)s,"m\\u0065ssages":%(new)s}',
    ]
)
SPACING = st.sampled_from([{"separators": (",", ":")}, {}, {"indent": 1}])


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(MESSAGES, SPACING, st.lists(st.tuples(LAYOUTS, st.integers(0, 8), MESSAGES), max_size=5))
def test_what_was_sent_before_never_changes_how_a_body_is_read(messages, spacing, edits):
    cache = Cache()
    for layout, kept, added in edits:
        old, messages = messages, messages[:kept] + added
        lists = {"old": json.dumps(old, **spacing), "new": json.dumps(messages, **spacing)}
        data = (layout % lists).encode()

        assert described(read(data, cache)) == described(read(data, Cache()))
        assert read(data, cache).whole == json.loads(data)


@pytest.mark.parametrize("ending", [b"", b"]", b",]}", b"{}]}", b"]}]}"])
def test_a_known_history_with_a_broken_ending_is_not_read(ending):
    cache, start = Cache(), orjson.dumps({"messages": history(5)})[:-2]
    assert read(start + b"]}", cache)

    assert read(start + ending, cache) is None


@pytest.mark.parametrize(("scope", "is_shared"), [("a", True), ("b", False)])
def test_only_the_end_of_the_same_callers_history_is_cut_again(monkeypatch, scope, is_shared):
    cache, cut = Cache(), []
    read(orjson.dumps(request(*history(50))), cache, "a")
    data, take_list = orjson.dumps(request(*history(51))), split_body._take_list
    monkeypatch.setattr(split_body, "_take_list", lambda *a: cut.append(take_list(*a)) or cut[-1])

    assert len(read(data, cache, scope)) == 103
    assert (len(cut[0]) < 5) == is_shared


def test_a_sliding_window_does_not_push_other_histories_out_of_the_cache():
    evicted, messages = [], history(150)
    cache = Cache(3 << 20, evicted.append)

    for start in range(1, 100, 2):
        read(orjson.dumps({"messages": messages[start : start + 200]}), cache)

    assert evicted == []
