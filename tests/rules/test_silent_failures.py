"""Responses and loops that fail with a 200, beside their nearest healthy neighbours."""

import orjson
import pytest

from tests.builders import (
    QUESTION,
    Exchange,
    assistant,
    call,
    client_turn,
    code,
    code_call,
    fallback,
    opening,
    request,
    response,
    result,
    server_call,
    server_result,
    text,
    thinking,
    tool,
    user,
)
from tests.rules.harness import Watcher, brief, found
from turnguard_rules.checker import Request, Session
from turnguard_rules.model.split_body import SplitBody

UNSIGNED = thinking(signature="")
WRITTEN = '<function_calls>\n<invoke name="stock">'
HALF = call(input='{"item": "la')


def about(answer, *messages, **fields):
    body = request(*(messages or [user(QUESTION)]), **{"tools": [tool()]} | fields)
    return [f"{f.severity} {f.rule} {f.source}" for f in Watcher().see(body, answer)]


@pytest.mark.parametrize(
    ("answer", "fields", "expected"),
    [
        (response(UNSIGNED, "Four."), {}, "warning thinking-unsigned upstream"),
        (response(UNSIGNED, "Four.", model="glm-5"), {}, None),
        (response(UNSIGNED, "No.", stop_reason="refusal"), {}, None),
        (response(UNSIGNED, fallback(), "Four."), {}, None),
        (response(HALF), {}, "warning tool-input-invalid upstream"),
        (response(call(input='{"item": "lamp"}')), {}, "warning tool-input-invalid upstream"),
        (response(HALF, stop_reason="max_tokens"), {}, "note tool-input-invalid model"),
        (
            response(HALF),
            {"tools": [tool(eager_input_streaming=True)]},
            "note tool-input-invalid model",
        ),
        (response(call(), call()), {}, "warning call-id-repeated upstream"),
        (response(call(), stop_reason="end_turn"), {}, "warning stop-reason-mismatch upstream"),
        (response("Four.", stop_reason="tool_use"), {}, "warning stop-reason-mismatch upstream"),
        (response({"type": "new_call", "id": "a"}, stop_reason="tool_use"), {}, None),
        (response("Four.", stop_reason="tea_break"), {}, None),
        (
            response("Fo", usage={"output_tokens": 1024}),
            {},
            "warning stop-reason-mismatch upstream",
        ),
        (response("Four.", usage={"input_tokens": 0}), {}, "warning response-malformed upstream"),
        (response("Four.", usage={"input_tokens": 0, "cache_read_input_tokens": 9}), {}, None),
        (response(), {}, "warning empty-reply model"),
        (response(thinking(), " "), {}, "warning empty-reply model"),
        (response(usage={"output_tokens": 900}), {}, "warning empty-reply upstream"),
        (response(stop_reason="stop_sequence"), {}, None),
        (response(stop_reason="max_tokens"), {}, None),
        (response(call(name="forecast")), {}, "warning tool-not-offered model"),
        (response(call(name="mcp_Stock")), {}, "warning tool-not-offered upstream"),
        (response(call(name="click")), {"tools": [{"type": "browser_toolset_20260801"}]}, None),
        (response(WRITTEN), {}, "warning call-missing model"),
        (response(f"Like this:\n```\n{WRITTEN}\n```"), {}, None),
        (response("Four."), {"tool_choice": {"type": "any"}}, "warning call-missing upstream"),
    ],
)
def test_what_a_whole_response_shows(answer, fields, expected):
    assert about(answer, **fields) == ([expected] if expected else [])


def test_an_id_from_an_earlier_turn_is_repeated():
    history = client_turn().reply()["messages"]
    assert about(response(call()), *history) == ["warning call-id-repeated upstream"]
    assert about(response(call("toolu_2")), *history) == []


def test_an_empty_reply_is_laid_on_text_beside_the_results():
    turn = client_turn()
    [finding] = Watcher(turn).see(turn.reply(result(), "Be brief."), response())
    assert "the text beside the tool results" in finding.message


FAILED, SAME = ("stock", "No such item.", True), ("stock", "4", False)
EDITED = ("edit", "Done.", False)


def history_of(steps):
    messages = [user(QUESTION)]
    for n, (name, content, is_error) in enumerate(steps):
        messages += [
            assistant(call(f"id_{n}", name)),
            user(result(f"id_{n}", content, is_error=is_error)),
        ]
    return messages


def loops(*messages, **policy):
    findings = Watcher(**policy).review(request(*messages)).findings
    return [f.message for f in findings if f.rule == "tool-loop"]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([FAILED] * 3, None),
        ([SAME, *[FAILED] * 4], "4 times in a row with the same input and the same error"),
        ([("stock", "Error: no item", False)] * 4, "the same error"),
        ([SAME] * 9, None),
        ([SAME] * 10, "10 times in a row with the same input and the same result"),
        ([SAME] * 150, "at least 100 times"),
        ([("stock", f"{n}% done", False) for n in range(20)], None),
        ([*[FAILED] * 9, SAME], None),
        ([EDITED, FAILED] * 3, None),
        ([EDITED, FAILED] * 4, "A cycle of 2 steps, which ends in stock, has run 4 times"),
        ([EDITED, EDITED, SAME] * 10, "A cycle of 3 steps"),
    ],
)
def test_a_loop_is_found_at_its_limit(steps, words):
    assert [words in message for message in loops(*history_of(steps))] == ([True] if words else [])


def test_the_limits_are_the_policys():
    assert loops(*history_of([FAILED] * 2), max_same_errors=2)
    assert not loops(*history_of([SAME] * 10), max_same_results=11)


def test_a_user_message_ends_a_loop():
    assert not loops(*history_of([FAILED] * 5), user("Try desks."))


def test_code_that_polls_is_no_loop():
    rounds = [[assistant(code_call(f"id_{n}")), user(result(f"id_{n}"))] for n in range(12)]
    assert not loops(user(QUESTION), assistant(code()), *(m for pair in rounds for m in pair))


def test_a_follow_up_parses_no_old_message_to_look_for_a_loop():
    session = Session()
    for count in range(1, 30):
        data = orjson.dumps(request(*history_of([FAILED] * count)))
        body = SplitBody.of_bytes(data, session.checker.cache)
        body.parse_new()
        findings = session.check(Request(body)).findings
    assert "29 times" in findings[0].message
    # Linking reads a few of the latest turns.
    assert min(body._messages) > len(body) - 20


@pytest.mark.parametrize(("item", "is_loop"), [(lambda n: "lamp", True), (str, False)])
def test_a_loop_on_a_thread(item, is_loop):
    watcher, body = Watcher(), request(user(QUESTION), thread={"type": "create"})
    for n in range(4):
        assert watcher.review(body).findings == []
        turn = Exchange(body, response(call(f"id_{n}", input={"item": item(n)}), id=f"msg_{n}"))
        watcher.see(turn.request, turn.response)
        body = turn.reply_on_thread(result(f"id_{n}", "No.", is_error=True))
    assert brief(watcher.review(body).findings) == ["warning tool-loop messages.0"] * is_loop


@pytest.mark.parametrize(
    ("echoed", "expected"),
    [
        ({}, "warning tool-input-changed messages.1.content.0.input"),
        ({"item": "desk", "count": 2}, "warning tool-input-changed messages.1.content.0.input"),
        ({"item": "lamp"}, "warning tool-input-changed messages.1.content.0.input"),
        ({"item": "lamp", "count": 2}, "note assistant-content-changed messages.1.content.0"),
        (
            {"item": "lamp", "count": 2.0, "page": 1},
            "note assistant-content-changed messages.1.content.0",
        ),
    ],
)
def test_only_lost_arguments_are_a_warning(echoed, expected):
    turn = opening(response(call(input={"item": "lamp", "count": 2, "shelf": None})))
    assert found(turn.reply(echo=[call(input=echoed)]), turn) == [expected]


@pytest.mark.parametrize(
    ("first", "fields", "is_forgotten"),
    [
        ([], {"usage": {"input_tokens": 90}}, True),
        ([], {"usage": {"input_tokens": 90, "cache_read_input_tokens": 23000}}, False),
        ([], {"usage": {"input_tokens": 90}, "context_management": {"applied_edits": [{}]}}, False),
        ([server_call(), server_result()], {"usage": {"input_tokens": 9000}}, False),
    ],
)
def test_a_threads_prompt_may_shrink_only_for_a_reason(first, fields, is_forgotten):
    answer = response(*first, call(), usage={"input_tokens": 23000})
    turn = opening(answer, thread={"type": "create"})
    findings = Watcher(turn).see(turn.reply_on_thread(), response(text(), id="msg_2", **fields))
    assert [finding.rule for finding in findings] == ["thread-forgotten"] * is_forgotten
