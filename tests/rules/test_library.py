"""check, pending_server_calls and build_continuation, on dicts and on the SDK's objects."""

import io
import json
import re
from copy import deepcopy
from pathlib import Path

import anthropic
import pytest

from tests.builders import (
    CODE_EXECUTION,
    CONTAINER,
    QUESTION,
    STOCK,
    Exchange,
    assistant,
    call,
    client_turn,
    code,
    code_call,
    compaction,
    events,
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
    sse,
    text,
    thinking,
    user,
)
from tests.rules.harness import ScriptedSdk, brief
from tests.sdk import needs_new_sdk
from turnguard_rules import ContinuationError, build_continuation, check, pending_server_calls

ASK = user(QUESTION)
SDK = ScriptedSdk()
TURNS = [client_turn("a", "b"), mixed_turn(), paused_turn(), programmatic_turn()]
FORMS = {
    "dict": deepcopy,
    "created": SDK.create,
    "streamed": lambda answer: SDK.stream(sse(events(answer))),
    "beta created": lambda answer: SDK.create(answer, beta=True),
    "beta streamed": lambda answer: SDK.stream(sse(events(answer)), beta=True),
}


# An older SDK loses the container and a server call's input when it assembles a stream.
@pytest.fixture(
    params=[
        pytest.param(form, id=name, marks=needs_new_sdk if "streamed" in name else ())
        for name, form in FORMS.items()
    ]
)
def form(request):
    """Turns a response into what a caller may hold."""
    return request.param


def continued(turn, results=None, form=deepcopy, **options):
    results = turn.results if results is None else results
    messages, tools = turn.request["messages"], turn.request.get("tools", [])
    return build_continuation(messages, form(turn.response), tools, results, **options)


class TestCheck:
    def test_a_request_alone_with_the_most_severe_first(self):
        assert brief(check(client_turn().reply(result(), text(), tools=[STOCK, STOCK]))) == [
            "error tool-name-duplicate tools.1",
            "warning sibling-text messages.2.content.1",
        ]

    def test_a_bare_list_skips_the_rules_that_need_other_fields(self):
        assert check(programmatic_turn().reply()["messages"]) == []
        assert brief(check([user(result())])) == ["error tool-result-orphan messages.0.content.0"]

    def test_the_prior_response_and_the_prior_request_each_add_rules(self, form):
        turn = programmatic_turn()
        body = turn.reply(container="other", tools=[CODE_EXECUTION])
        assert check(body) == []
        assert brief(check(body, prior_response=form(turn.response))) == [
            "error container-changed container"
        ]
        assert brief(check(body, turn.request, form(turn.response))) == [
            "error tools-changed tools",
            "error container-changed container",
        ]

    @needs_new_sdk
    def test_sdk_blocks_in_the_history(self, form):
        turn = opening(response(thinking(), "Wait.", call(input={"item": "lamp"})))
        answer = form(turn.response)
        content = answer["content"] if isinstance(answer, dict) else answer.content
        body = turn.reply(echo=content, container=anthropic.omit, tools=anthropic.NOT_GIVEN)
        assert check(body, turn.request, answer) == []

    def test_a_response_that_the_request_does_not_echo_is_ignored(self):
        other = programmatic_turn()
        assert check(client_turn("a").reply(), other.request, other.response) == []

    def test_a_thread_given_only_the_response_may_hold_older_calls(self):
        turn = client_turn()
        body = turn.reply_on_thread(result(), result("async_call"))
        assert check(body, prior_response=turn.response) == []
        assert brief(check(body, turn.request, turn.response)) == [
            "error tool-result-orphan messages.0.content.1"
        ]

    def test_a_paused_turn_given_only_its_last_response(self):
        second = Exchange(paused_turn().reply(), response(server_result(), call()))
        assert check(second.reply(), prior_response=second.response) == []

    def test_expiry_needs_the_time(self):
        turn = programmatic_turn()
        assert check(turn.reply(), turn.request, turn.response) == []
        assert brief(check(turn.reply(), turn.request, turn.response, now=1e11)) == [
            "warning container-expired container"
        ]

    def test_an_open_file_is_left_unread(self):
        file = io.BytesIO(b"picture")
        assert check([user({"type": "image", "source": {"type": "base64", "data": file}})]) == []
        assert file.tell() == 0


class TestPendingServerCalls:
    def test_calls_are_tracked_by_id_across_responses(self, form):
        first = form(response(server_call("a"), server_call("b"), call()))
        second = form(response(server_result("b"), stop_reason="pause_turn"))
        assert list(pending_server_calls(first)) == ["a", "b"]
        assert pending_server_calls(first, second)["a"].name == "web_search"
        assert list(pending_server_calls([first, second])) == ["a"]
        assert pending_server_calls([first, second], form(response(server_result("a")))) == {}

    def test_results_keep_a_call_open_and_other_content_ends_the_turn(self):
        turn = mixed_turn()
        assert list(pending_server_calls(turn.reply()["messages"])) == ["srvtoolu_1"]
        assert pending_server_calls(turn.reply(result(), text())["messages"]) == {}

    @pytest.mark.parametrize("history", [(), ([],), (response(server_call(), fallback()),)])
    def test_nothing_is_pending(self, history):
        assert pending_server_calls(*history) == {}


class TestBuildContinuation:
    @pytest.mark.parametrize("turn", TURNS)
    @needs_new_sdk
    def test_the_sdk_sends_the_correct_next_request(self, turn, form):
        continuation = continued(turn, form=form)
        assert request(**continuation) == turn.reply()
        SDK.create(response("Four."), **continuation)
        assert json.loads(SDK.sent) == turn.reply()

    def test_every_block_is_kept(self, form):
        blocks = [thinking(), text(), server_call(), server_result(), {"type": "hum"}, call()]
        assert continued(opening(response(*blocks)), form=form)["messages"][1] == assistant(*blocks)

    def test_empty_text_is_left_out_because_the_api_refuses_it(self):
        assert continued(opening(response("", call())))["messages"][1] == assistant(call())

    def test_what_a_fallback_abandoned_is_dropped(self):
        lost = [thinking(), {"type": "connector_text"}, call("a"), server_call("open")]
        kept = [text(), server_call(), server_result(), fallback(), thinking(), call()]
        continuation = continued(opening(response(*lost, *kept)), [result()])
        assert continuation["messages"][1] == assistant(*kept)

    def test_a_fallback_reaches_back_over_a_pause(self):
        history = request(ASK, assistant(thinking(), "Wait.", server_call()))
        continuation = continued(Exchange(history, response(fallback(), call())))
        assert continuation["messages"][1:3] == [
            assistant(text("Wait.")),
            assistant(fallback(), call()),
        ]

    @pytest.mark.parametrize("turn", TURNS)
    def test_arguments_are_neither_changed_nor_shared(self, turn):
        arguments = [turn.request["messages"], turn.response, turn.request["tools"], turn.results]
        before = deepcopy(arguments)
        continuation = build_continuation(*arguments)
        continuation["tools"][0].clear()
        for sent in continuation["messages"][1:]:
            sent["content"][0].clear()
        continuation["messages"][0].clear()
        assert arguments == before

    @needs_new_sdk
    def test_any_iterables_sdk_tools_and_responses_in_the_history(self, form):
        @anthropic.beta_tool
        def stock() -> str:
            """Count the lamps."""
            return "4"

        history = iter([ASK, form(response("Which?")), ASK])
        continuation = build_continuation(history, response(call()), (stock,), iter([result()]))
        assert continuation["messages"][1] == assistant(text("Which?"))
        assert continuation["tools"] == [stock.to_dict()]

    def test_the_container_is_kept_when_a_later_response_omits_it(self):
        turn = Exchange(programmatic_turn().reply(), response(code_call("toolu_2")))
        assert continued(turn, container={"id": CONTAINER})["container"] == CONTAINER

    def test_skills_are_kept(self):
        skills = [{"type": "anthropic", "skill_id": "pdf"}]
        whole = {"id": CONTAINER, "skills": skills}
        assert continued(programmatic_turn(), container={"skills": skills})["container"] == whole
        assert continued(client_turn(), container={**whole, "expires_at": ""})["container"] == whole

    def test_a_pause_after_compaction_keeps_the_history(self):
        turn = opening(response(compaction(), stop_reason="compaction"))
        assert continued(turn)["messages"] == [ASK, assistant(compaction())]

    def test_a_summary_made_on_demand_replaces_the_history(self):
        summary = compaction(signature="signed")
        turn = opening(response(summary, stop_reason="compaction"))
        assert continued(turn)["messages"] == [assistant(summary)]

    def test_a_late_result_may_follow_a_finished_response_once(self):
        turn = Exchange(client_turn().reply(result(status="running")), response("It runs."))
        assert request(**continued(turn, [result()])) == turn.reply(result())
        with pytest.raises(ContinuationError, match="is finished"):
            continued(Exchange(turn.reply(result()), response("Four.")), [result()])

    @pytest.mark.parametrize(
        ("turn", "results", "rules"),
        [
            (client_turn("a", "b"), [result("a")], ["tool-result-missing"]),
            (client_turn(), [], ["tool-result-missing"]),
            (client_turn(), [result(), result()], ["tool-result-duplicate"]),
            (client_turn(), [result("x")], ["tool-result-missing", "tool-result-orphan"]),
            (mixed_turn(), [result(), result("srvtoolu_1")], ["server-result-forged"]),
            (paused_turn(), [result()], ["tool-result-orphan"]),
            (mixed_turn(tools=[STOCK]), None, ["pending-tool-removed"]),
            (opening(response(call(toolset_name="computer"))), None, ["toolset-name-mismatch"]),
            (
                opening(response(code(), code_call()), tools=[CODE_EXECUTION]),
                None,
                ["container-missing"],
            ),
        ],
    )
    def test_a_broken_turn_raises_with_its_findings(self, turn, results, rules, form):
        with pytest.raises(ContinuationError, match=rules[0]) as raised:
            continued(turn, results, form)
        assert [finding.rule for finding in raised.value.findings] == rules

    @pytest.mark.parametrize(
        ("results", "reason"),
        [
            ([result(), text()], "Extra text"),
            ([result(), "Be brief."], "Extra text"),
            ([result(), server_result()], "is a server result"),
            (result(), "must be a list"),
        ],
    )
    def test_results_must_be_tool_results(self, results, reason):
        with pytest.raises(ContinuationError, match=reason):
            continued(mixed_turn(), results)

    @pytest.mark.parametrize(
        ("stop", "reason"),
        [
            ("end_turn", "is finished"),
            ("stop_sequence", "is finished"),
            ("refusal", "was refused"),
            ("max_tokens", "was cut off"),
            ("model_context_window_exceeded", "was cut off"),
            ("server_timeout", "does not ask"),
        ],
    )
    def test_a_response_that_stopped_for_good(self, stop, reason, form):
        with pytest.raises(ContinuationError, match=reason):
            continued(opening(response(call(), stop_reason=stop)), form=form)


@needs_new_sdk
def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs/library.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, flags=re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
