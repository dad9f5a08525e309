import pytest

from tests.builders import (
    CACHE,
    QUESTION,
    STOCK,
    Exchange,
    assistant,
    call,
    client_turn,
    code,
    opening,
    programmatic_turn,
    request,
    response,
    result,
    text,
    thinking,
    tool,
    user,
)
from tests.rules.harness import Watcher, brief, found
from turnguard_rules.model.delivery import Delivery

ASK = user(QUESTION)
SECOND = thinking("Then the price.", "sig_2")
THOUGHT = opening(response(thinking(), SECOND, call()), tools=[STOCK], system="Be kind.")


@pytest.mark.parametrize("block", [thinking(signature=""), {"type": "thinking", "thinking": "Hm."}])
def test_thinking_without_a_signature_anywhere_in_the_history(block):
    body = request(ASK, assistant(block, "Four."), ASK, assistant("Five."), ASK)
    assert found(body) == ["error thinking-changed messages.1.content.0"]


@pytest.mark.parametrize(
    ("echo", "expected"),
    [
        ([thinking("Other."), SECOND, call()], "error thinking-changed messages.1.content.0"),
        ([thinking(""), SECOND, call()], "error thinking-changed messages.1.content.0"),
        (
            [thinking(signature="x"), SECOND, call()],
            "warning thinking-changed messages.1.content.0",
        ),
        ([SECOND, thinking(), call()], "warning thinking-changed messages.1.content.0"),
        ([thinking(), call(), SECOND], "warning thinking-changed messages.1.content.2"),
        ([SECOND, call()], "warning thinking-changed messages.1"),
        ([call()], "note thinking-changed messages.1"),
    ],
)
def test_edited_thinking(echo, expected):
    assert found(THOUGHT.reply(echo=echo), THOUGHT) == [expected]
    assert found(THOUGHT.reply(echo=echo, model="claude-other"), THOUGHT) == []
    assert found(THOUGHT.reply(echo=echo)) == []


def test_thinking_that_came_without_text_may_gain_some():
    turn = opening(response(thinking(""), call()))
    assert found(turn.reply(echo=[thinking("Filled in."), call()]), turn) == []


def test_altered_redacted_thinking():
    turn = opening(response({"type": "redacted_thinking", "data": "abc"}, call()))
    body = turn.reply(echo=[{"type": "redacted_thinking", "data": "xyz"}, call()])
    assert found(body, turn) == ["warning thinking-changed messages.1.content.0"]


def test_thinking_of_an_older_turn_is_not_compared():
    second = Exchange(THOUGHT.reply(), response("Four.", id="msg_2"))
    body = second.reply("Thanks.")
    body["messages"][1] = assistant(thinking("Other."), SECOND, call())
    assert found(body, THOUGHT, second) == []


def test_a_changed_prefix_before_thinking():
    assert found(THOUGHT.reply(system="Be brief."), THOUGHT) == [
        "note thinking-prefix-changed system"
    ]
    assert found(THOUGHT.reply(tools=[]), THOUGHT) == [
        "warning tools-changed tools",
        "note thinking-prefix-changed tools",
    ]


def test_an_edited_message_before_thinking_is_named():
    turn = Exchange(request(user("Hi."), assistant("Hello."), ASK), response(thinking(), call()))
    body = turn.reply()
    body["messages"][1] = assistant("Good day.")
    findings = Watcher(turn).review(body).findings
    assert brief(findings) == ["note thinking-prefix-changed messages"]
    assert "messages.1 changed" in findings[0].message


def test_what_is_no_change_of_prefix():
    body = THOUGHT.reply(
        system=[text("Be kind.", cache_control=CACHE)],
        tools=[STOCK, tool("price", defer_loading=True)],
    )
    body["messages"][0] = user(text(QUESTION, cache_control=CACHE))
    assert found(body, THOUGHT) == []


def test_the_prefix_is_free_without_thinking():
    turn = client_turn()
    assert found(turn.reply(system="Be brief."), turn) == []


@pytest.mark.parametrize(
    ("echo", "path", "difference"),
    [
        ([call()], "messages.1", "text block at content.0 was dropped"),
        (["Wait.", call(), "More."], "messages.1.content.2", "text block was added"),
        ([call(), "Wait."], "messages.1.content.0", "moved"),
        (["Wait!", call()], "messages.1.content.0", "edited or flattened"),
        (["Wait.", call(name="price")], "messages.1.content.1", "`name`"),
        (["Wait.", call(input={"item": "lamp"})], "messages.1.content.1", "`input`"),
    ],
)
def test_an_edited_echo_says_what_differs(echo, path, difference):
    turn = opening(response("Wait.", call()))
    findings = Watcher(turn).review(turn.reply(echo=echo)).findings
    assert brief(findings) == [f"note assistant-content-changed {path}"]
    assert difference in findings[0].message


def test_a_dropped_code_caller():
    turn = programmatic_turn()
    assert found(turn.reply(echo=[code(), call()]), turn) == [
        "note assistant-content-changed messages.1.content.1"
    ]


def test_what_is_no_edit_of_an_echo():
    turn = opening(response(text(citations=[{}]), call(caller={"type": "direct"})))
    echo = [text(citations=None), call(cache_control=CACHE, toolset_name=None)]
    assert found(turn.reply(echo=echo), turn) == []


def test_a_block_that_a_stream_gave_in_part_is_not_compared():
    turn, watcher = opening(response(thinking(), call())), Watcher()
    watcher.see(turn.request, turn.response, delivery=Delivery(unread={0}))
    assert watcher.review(turn.reply(echo=[thinking("More."), call()])).findings == []


@pytest.mark.parametrize(
    "stop", ["end_turn", "stop_sequence", "refusal", "max_tokens", "model_context_window_exceeded"]
)
def test_ending_on_a_reply_that_had_stopped(stop):
    turn = opening(response("Four.", stop_reason=stop))
    assert found(turn.reply(), turn) == ["warning resume-after-stop messages.1"]
    assert found(turn.reply_on_thread(), turn) == ["warning resume-after-stop messages"]
    assert found(turn.reply("Go on."), turn) == []
    assert found(turn.reply()) == []


@pytest.mark.parametrize("stop", ["pause_turn", "compaction", "server_timeout", "tea_break"])
def test_stops_that_may_be_resumed(stop):
    turn = opening(response("Four.", stop_reason=stop))
    assert found(turn.reply(), turn) == []


@pytest.mark.parametrize("stop", ["refusal", "max_tokens"])
def test_answering_the_call_of_a_broken_reply(stop):
    turn = opening(response(call(), stop_reason=stop))
    assert found(turn.reply(), turn) == ["warning resume-after-stop messages.2.content.0"]
    assert found(turn.reply(result(content="Not run.", is_error=True)), turn) == []


def test_a_prefill_of_the_clients_own():
    turn = opening(response("Four."))
    body = turn.reply("As JSON.")
    body["messages"].append(assistant("{"))
    assert found(body, turn) == []


@pytest.mark.parametrize(
    "field", [{"compaction": {"type": "summarize"}}, {"fallback_credit_token": "credit"}]
)
def test_requests_that_rightly_end_on_a_stopped_reply(field):
    turn = opening(response("Four.", stop_reason="refusal"))
    assert found(turn.reply(**field), turn) == []
    assert found(turn.reply_on_thread(**field), turn) == []
