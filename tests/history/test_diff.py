"""Two requests compared, with no store."""

from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import (
    CACHE,
    assistant,
    call,
    compaction,
    request,
    response,
    result,
    text,
    thinking,
    thread_request,
    tool,
    user,
)
from turnguard_rules.history.diff import diff


def loop(turns):
    messages = [user("Read them all.")]
    for n in range(turns):
        messages += [assistant(call(f"t{n}", "read_file")), user(result(f"t{n}", f"file {n} " * 9))]
    return messages


def continued(old, resent):
    """The changes of a request that sends `resent` for `old`, the echo and a new turn."""
    after = request(*resent, assistant(call("next")), user(result("next")))
    return diff(request(*old), after, response(call("next")))


def said(changes):
    return [(change.op, change.location, change.summary) for change in changes]


def test_the_echo_and_the_new_turn_are_no_change():
    assert continued(loop(3), loop(3)) == []


def test_markers_spellings_and_regrouping_are_no_change():
    old = [user("Hello."), user(text("Count.", cache_control=CACHE)), assistant(call())]
    new = [user("Hello.", "Count."), assistant(call(caller={"type": "direct"}, toolset_name=None))]
    old.append(user(result()))
    new.append(user(result(content=[text("4", cache_control=CACHE)], is_error=False)))

    assert continued(old, new) == []


def test_a_history_that_is_appended_to_itself_is_no_new_turn():
    changes = diff(
        request(*loop(2)), request(*loop(3), *loop(3)), response(call("t2", "read_file"))
    )

    assert said(changes) == [
        ("added", "messages.7", "messages 7 to 12 were added as a copy of what was already there")
    ]


def test_a_cut_says_which_pair_it_split():
    old = loop(10)

    assert said(continued(old, old[:3] + old[14:])) == [
        (
            "removed",
            "messages.3",
            "messages 3 to 13 were dropped; "
            "the cut fell between the call to `read_file` and its result",
        )
    ]


def test_a_cut_between_whole_pairs_is_only_a_cut():
    old = loop(10)

    assert said(continued(old, old[:3] + old[15:])) == [
        ("removed", "messages.3", "messages 3 to 14 were dropped")
    ]


def test_an_edit_is_placed_in_the_later_request_and_a_cut_in_the_earlier():
    old = loop(6)
    new = old[:1] + deepcopy(old[5:])
    new[4]["content"][0]["content"] = "[cut]"

    assert said(continued(old, new)) == [
        ("removed", "messages.1", "messages 1 to 4 were dropped"),
        (
            "edited",
            "messages.4.content.0",
            "the result of `read_file` at messages.4.content.0 "
            "was shortened from 63 to 5 characters",
        ),
    ]


def test_a_summary_is_no_edit_of_what_it_replaces():
    old = loop(6)

    assert said(continued(old, [user("So far: six files."), *old[-2:]])) == [
        ("removed", "messages.0", "messages 0 to 10 were dropped"),
        ("added", "messages.0", "message 0 (user) was inserted"),
    ]


def test_what_a_compaction_block_stands_for_may_be_dropped():
    old = [*loop(3), assistant(compaction(), "Go on."), user("More.")]

    [change] = continued(old, old[-2:])

    assert (change.op, change.edits_prompt) == ("removed", False)


def test_blocks_of_the_echo_are_followed():
    reply = response(thinking(), "Looking.", call(input={"item": {"name": "lamp"}}))
    echo = assistant(call(input={"item": {"name": "desk"}}), "Looking.")

    changes = diff(request(user("Count.")), request(user("Count."), echo, user(result())), reply)

    assert {change.op for change in changes} == {"removed", "added"}
    echo["content"].reverse()
    changes = diff(request(user("Count.")), request(user("Count."), echo, user(result())), reply)
    assert [(c.op, c.location) for c in changes] == [
        ("edited", "messages.1.content.1.input.item.name"),
        ("removed", "messages.1.content.0"),
    ]


def test_a_prefill_and_its_reply_may_be_echoed_as_one_text():
    before = request(user("Count."), assistant('{"lamps":'))
    after = request(user("Count."), assistant('{"lamps": 4}'), user("Thanks."))

    assert diff(before, after, response(" 4}")) == []


def test_a_reply_that_was_flattened_to_text_shows_what_took_its_place():
    after = request(user("Count."), assistant("I called stock."), user("It said 4."))

    assert said(diff(request(user("Count.")), after, response(call()))) == [
        ("removed", "messages.1", "the reply was dropped"),
        ("added", "messages.1", "message 1 (assistant) was inserted"),
    ]


def test_swapped_results_are_one_move():
    old = [user("Count."), assistant(call("a"), call("b")), user(result("a"), result("b"))]

    changes = continued(old, [*old[:2], user(result("b"), result("a"))])

    assert [change.op for change in changes] == ["moved"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=4, max_size=20), st.data())
def test_one_cut_among_messages_that_repeat_is_one_change(answers, data):
    old = [m for n in answers for m in (user("Go on."), assistant(f"Step {n}."))] + [user("Go on.")]
    start = data.draw(st.integers(0, len(old) - 3))
    count = data.draw(st.integers(1, len(old) - start - 2))

    [change] = continued(old, old[:start] + old[start + count :])

    assert (change.op, len(change.old)) == ("removed", count)


def test_edits_among_twenty_thousand_equal_messages_are_each_found():
    old = [user("Go on."), assistant("Done.")] * 10_000 + [user("Go on.")]
    new = [*old]
    new[100] = new[15_000] = user("Stop.")

    assert [c.location for c in continued(old, new)] == [
        "messages.100.content",
        "messages.15000.content",
    ]


def schema(kind):
    return {"type": "object", "properties": {"item": {"type": kind}}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"tools": [tool("a"), tool("b", input_schema=schema("string"))]},
            {"tools": [tool("a"), tool("b", input_schema=schema("number"))]},
            [("edited", "tools.1.input_schema.properties.item.type")],
        ),
        (
            {"tools": [tool("a"), tool("b"), tool("c")]},
            {"tools": [tool("c"), tool("a"), tool("b")]},
            [("moved", "tools.0")],
        ),
        (
            {"tools": [tool("a"), tool("b")]},
            {"tools": [tool("b", type="custom", cache_control=CACHE), tool("c")]},
            [("removed", "tools.0"), ("added", "tools.1")],
        ),
        ({"system": "Be brief."}, {"system": [text("Be brief.", cache_control=CACHE)]}, []),
        ({"system": [text("A"), text("B")]}, {"system": [text("B")]}, [("removed", "system.0")]),
        (
            {"system": "A", "thinking": {"budget_tokens": 1}, "temperature": 1},
            {"system": "B", "thinking": {"budget_tokens": 2}, "temperature": 1.0},
            [("edited", "system"), ("edited", "thinking.budget_tokens")],
        ),
        ({"container": "c_1"}, {"container": {"id": "c_1"}}, []),
        ({"stream": 1}, {"stream": True}, [("edited", "stream")]),
    ],
)
def test_fields_beside_the_messages(old, new, expected):
    changes = diff(request(user("Hi."), **old), request(user("Hi."), **new))

    assert [(change.op, change.location) for change in changes] == expected


def test_a_thread_changes_only_what_it_sends():
    before = request(user("Count."), tools=[tool("a")], system="Be brief.")

    def changes(**fields):
        return said(
            diff(before, thread_request("msg_1", user(result()), **fields), response(call()))
        )

    assert changes() == []
    assert changes(tools=[tool("a"), tool("b")]) == [("added", "tools.1", "the tool `b` was added")]


KEYS = ["messages", "system", "tools", "container", "role", "content", "type", "id", "text", "name"]
JSON = st.recursive(
    st.sampled_from([None, 1, "", "user", "assistant", "text", "tool_result", "tool_use"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)
MESSAGES = st.lists(st.fixed_dictionaries({"role": JSON, "content": JSON}) | JSON, max_size=3)
BODIES = st.fixed_dictionaries({"messages": MESSAGES}, optional=dict.fromkeys(KEYS[1:4], JSON))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(BODIES, BODIES, JSON)
def test_any_json_can_be_compared(before, after, content):
    assert diff(before, deepcopy(before)) == []
    assert all(change.summary for change in diff(before, after, {"content": content}))


@pytest.mark.parametrize(
    ("later", "is_edit"),
    [
        ("Use [redacted:password:aaaaaa] and [redacted:token:bbbbbb] now.", False),
        ("Use hunter2 and abc now.", False),
        ("Use [redacted:password:cccccc] and abc now.", True),
        ("Use [redacted:password:aaaaaa] and abc later.", True),
    ],
)
def test_a_mask_that_came_late_is_no_edit(later, is_edit):
    texts = "Use [redacted:password:aaaaaa] and abc now.", later
    before, after = (request(user(text), system=text) for text in texts)

    assert len(diff(before, after)) == 2 * is_edit
