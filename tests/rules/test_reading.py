"""How a request is read: turns, scope, threads, compaction, fallback, resumption and async."""

import pytest

from tests.builders import (
    CACHE,
    CODE_VERSION,
    CONTAINER,
    QUESTION,
    STOCK,
    WEB_SEARCH,
    Exchange,
    assistant,
    call,
    client_turn,
    code,
    code_call,
    code_result,
    compaction,
    fallback,
    mixed_turn,
    opening,
    paused_turn,
    programmatic_turn,
    request,
    response,
    result,
    server_call,
    server_result,
    system,
    text,
    thinking,
    thread_request,
    user,
)
from tests.rules.harness import found
from turnguard_rules.engine import MAX_FINDINGS_OF_A_RULE

ASK = user(QUESTION)
WAIT = {"type": "wait_20261101", "name": "wait"}
RUNNING = result(content="Started.", status="running")
ENABLED = {"type": "enabled"}


def test_messages_of_one_role_merge_and_keep_their_indexes():
    body = request(ASK, ASK, assistant(call("a")), assistant(call("b")), user(result("a")))
    assert found(body) == ["error tool-result-missing messages.3.content.0"]


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("turn", [mixed_turn(), programmatic_turn()])
def test_a_system_message_is_no_user_content(turn, place):
    body = turn.reply()
    body["messages"].insert(place, system("Be brief."))
    misplaced = [f"error system-message-misplaced messages.{place}"] if place in (0, 2) else []
    assert found(body, turn) == misplaced


def test_a_system_message_may_follow_a_pause():
    turn = paused_turn()
    assert found(request(*turn.reply()["messages"], system("Hi."), tools=[WEB_SEARCH])) == []
    assert found(thread_request("msg_1", system("Hi.")), turn) == []


def test_errors_cover_all_history_and_warnings_only_its_end():
    later = (assistant("Four."), ASK)
    assert found(request(ASK, assistant(call()), user(result(), text()), *later)) == []
    assert found(request(ASK, assistant(call()), ASK, *later)) == [
        "error tool-result-missing messages.1.content.0"
    ]


def test_one_rule_cannot_bury_the_others():
    broken = [message for n in range(300) for message in (assistant(call(f"t{n}")), ASK)]
    findings = found(request(*broken, tools=[STOCK, STOCK]))
    assert findings[MAX_FINDINGS_OF_A_RULE:] == ["error tool-name-duplicate tools.1"]


class TestThreads:
    def test_a_stored_call_must_be_answered(self):
        turn = client_turn()
        assert found(turn.reply_on_thread("Never mind."), turn) == [
            "error tool-result-missing messages.0"
        ]
        assert found(thread_request("msg_1"), turn) == ["error tool-result-missing messages"]

    @pytest.mark.parametrize(
        "blocks", [[result("x")], [result(), result()], [text(), result()], [text()]]
    )
    def test_an_unknown_id_skips_pairing_tools_and_containers(self, blocks):
        body = thread_request("msg_9", user(*blocks), container="other", tools=[STOCK, STOCK])
        assert found(body, programmatic_turn()) == []

    def test_an_unknown_id_leaves_the_other_rules(self):
        assert found(thread_request("msg_9", user(""))) == ["error empty-content messages.0"]
        assert found(thread_request("msg_9", user(result(), text()))) == [
            "warning sibling-text messages.0.content.1"
        ]

    @pytest.mark.parametrize("tools", [None, []])
    def test_no_tools_means_the_stored_ones(self, tools):
        turn = mixed_turn()
        assert found(turn.reply_on_thread(tools=tools), turn) == []

    def test_with_an_unseen_start_only_the_last_response_is_known(self):
        answer = response(code_call(), container=CONTAINER)
        turn = Exchange(thread_request("msg_0", user(result("toolu_0"))), answer)
        reference = {"type": "tool_reference", "tool_name": "price"}
        assert found(turn.reply_on_thread(), turn) == []
        assert found(turn.reply_on_thread(result(), result("x", [reference])), turn) == []
        assert found(turn.reply_on_thread(result("x")), turn) == [
            "error tool-result-missing messages.0"
        ]
        assert found(turn.reply_on_thread(result(), text()), turn) == [
            "error sibling-text messages.0.content.1"
        ]
        assert found(turn.reply_on_thread(container=None), turn) == [
            "error container-missing container"
        ]

    def test_the_start_stays_unseen(self):
        first = Exchange(thread_request("msg_0", ASK), response("Four."))
        second = Exchange(first.reply_on_thread("More."), response("Five.", id="msg_2"))
        assert found(second.reply_on_thread(result("async_call")), first, second) == []

    def test_a_refused_reply_is_owed_nothing(self):
        turn = opening(response(call(), stop_reason="refusal"))
        assert found(turn.reply_on_thread("Try this instead."), turn) == []

    def test_a_thread_may_be_replayed_as_a_whole_history(self):
        first = paused_turn(thread={"type": "create"})
        answer = response(server_result(), call(), id="msg_2")
        second = Exchange(first.reply_on_thread(), answer)
        assert found(Exchange(first.reply(), answer).reply(), first, second) == []


class TestCompaction:
    BROKEN = (user(result("lost")), assistant(call("a|b"), server_call()), user(text("")))

    @pytest.mark.parametrize("summary", [assistant(compaction()), user(compaction())])
    def test_nothing_before_it_is_an_error(self, summary):
        assert found(request(*self.BROKEN, assistant("Four."), summary, ASK)) == []

    def test_what_follows_it_is_checked(self):
        body = request(*self.BROKEN, assistant(compaction(), call()), ASK)
        assert found(body) == ["error tool-result-missing messages.3.content.1"]

    def test_a_failed_one_changes_nothing(self):
        body = request(ASK, assistant(call()), ASK, assistant(compaction(content=None)), ASK)
        assert found(body) == ["error tool-result-missing messages.1.content.0"]

    def test_it_may_stand_for_the_code_that_still_runs(self):
        rounds = (assistant(compaction(), code_call()), user(result()), assistant(code_result()))
        assert found(request(*rounds, ASK)) == []

    def test_markers_before_it_do_not_count(self):
        marked = user(*[text(cache_control=CACHE)] * 3)
        assert found(request(marked, assistant(compaction()), marked)) == []


class TestFallback:
    def test_calls_before_it_are_neither_open_nor_owed(self):
        turn = opening(response(thinking(), server_call(), call("a"), fallback(), call("b")))
        assert found(turn.reply(result("b")), turn) == []
        assert found(turn.reply(result("b"), echo=[fallback(), call("b")]), turn) == []
        assert found(turn.reply_on_thread(result("b")), turn) == []

    def test_calls_after_it_are_owed(self):
        body = request(ASK, assistant(fallback(), call()), ASK)
        assert found(body) == ["error tool-result-missing messages.1.content.1"]

    def test_a_finished_call_may_outlive_its_abandoned_code(self):
        nested = server_call("srvtoolu_2", caller={"type": CODE_VERSION, "tool_id": "srvtoolu_1"})
        kept = [nested, server_result("srvtoolu_2"), fallback(), "Four."]
        turn = opening(response(code(), *kept))
        assert found(turn.reply("Thanks.", echo=kept), turn) == []

    def test_thinking_belongs_to_the_model_that_took_over(self):
        turn = opening(response(fallback(to="claude-other"), thinking(), call()))
        echo = [fallback(), thinking("Other."), call()]
        assert found(turn.reply(echo=echo), turn) == []
        assert found(turn.reply(echo=echo, model="claude-other"), turn) == [
            "error thinking-changed messages.1.content.1"
        ]


class TestResumption:
    def test_a_paused_call_is_resent_without_its_result(self):
        assert found(request(ASK, assistant(call()), resumption=ENABLED)) == []

    def test_a_resume_that_may_not_pause_again_is_legal_after_a_pause(self):
        turn = opening(response(call(), stop_reason="server_timeout"), resumption=ENABLED)
        body = request(ASK, assistant(call()), resumption={"type": "disabled"})
        assert found(body, turn) == []
        assert found(body) == ["warning tool-result-missing messages.1.content.0"]

    @pytest.mark.parametrize("resumption", [ENABLED, {"type": "disabled"}])
    def test_it_excuses_no_call_that_a_user_turn_follows(self, resumption):
        body = request(ASK, assistant(call()), ASK, resumption=resumption)
        assert found(body) == ["error tool-result-missing messages.1.content.0"]

    def test_it_excuses_no_other_error(self):
        body = mixed_turn().reply(result(), text(), tools=[STOCK], resumption=ENABLED)
        assert found(body) == [
            "error sibling-text messages.2.content.1",
            "error pending-tool-removed tools",
        ]

    def test_a_cut_off_reply_may_be_resumed(self):
        turn = opening(response("Fo", stop_reason="max_tokens"), resumption=ENABLED)
        assert found(turn.reply(), turn) == []

    def test_unanswered_calls_carry_across_responses(self):
        first = opening(response(call("a"), stop_reason="server_timeout"))
        resumed = thread_request("msg_1", resumption=ENABLED)
        second = Exchange(resumed, response(call("b"), id="msg_2"))
        assert found(second.reply_on_thread(result("a"), result("b")), first, second) == []
        assert found(second.reply_on_thread(result("b")), first, second) == [
            "error tool-result-missing messages.0"
        ]


class TestAsyncTools:
    @pytest.mark.parametrize("reply", [Exchange.reply, Exchange.reply_on_thread])
    @pytest.mark.parametrize(
        "blocks", [[result()], [RUNNING, result()], [result(), text()], [text(), result()]]
    )
    def test_late_results(self, reply, blocks):
        first = client_turn(tools=[STOCK, WAIT])
        second = Exchange(reply(first, RUNNING), response("It runs.", id="msg_2"))
        assert found(reply(second, *blocks), first, second) == []

    def test_a_late_result_does_not_answer_the_wait_call(self):
        second = Exchange(client_turn().reply(RUNNING), response(call("w", "wait")))
        assert found(second.reply(result("w"), result())) == []
        assert found(second.reply(result())) == ["error tool-result-missing messages.3.content.0"]

    def test_a_late_result_in_a_message_of_its_own(self):
        assert found(request(ASK, assistant(call()), user(RUNNING), user(result()))) == []

    def test_a_late_result_whose_call_was_compacted(self):
        history = (assistant(compaction(), "It runs."), user(text(), result()))
        assert found(request(*history, tools=[STOCK, WAIT])) == []

    def test_a_late_result_on_a_thread_whose_start_was_not_seen(self):
        turn = Exchange(thread_request("msg_0", ASK), response("It runs."))
        assert found(turn.reply_on_thread(text(), result()), turn) == []


@pytest.mark.parametrize(
    "messages",
    [
        [assistant(server_call(), call()), user({"type": "aside"}, result())],
        [assistant(server_call(), call()), user(result(), {"type": "aside"})],
        [assistant(server_call()), user({"type": "aside"}), assistant(server_result()), ASK],
        [assistant(server_call()), user({"type": "aside"}), assistant("Four."), ASK],
        [assistant(call()), user({"type": "tool_outcome", "tool_use_id": "toolu_1"})],
        [assistant({"type": "robot_use", "id": "toolu_1"}), user(result())],
        [assistant({"type": "robot_use", "id": "robot_1"}), ASK],
        [assistant(server_result(name="robot")), ASK],
        [assistant(server_call(), {"type": "outcome", "tool_use_id": "srvtoolu_1"}), ASK],
        [assistant(server_call(name="robot"))],
        [assistant(call(colour="red")), user(result(colour="red"))],
    ],
)
def test_what_is_unknown_is_no_violation(messages):
    assert found(request(ASK, *messages, tools=[WEB_SEARCH], model="robot", colour="red")) == []
