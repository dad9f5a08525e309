import pytest

from tests.builders import (
    call,
    client_turn,
    request,
    response,
    result,
    server_call,
    server_result,
    user,
)
from turnguard.telemetry.metrics import Metrics
from turnguard_rules import RULES, Severity
from turnguard_rules.checker import Checker
from turnguard_rules.checks.rule import rule
from turnguard_rules.model.finding import Problem
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.wire.assembler import Assembler

TURN = client_turn()
ERROR, WARNING = TURN.reply("Never mind."), TURN.reply(result(), "Be brief.")
NOTE = TURN.reply(echo=[call(input={"edited": True})])


@pytest.mark.parametrize(
    ("settings", "body", "action", "rules"),
    [
        ({"mode": "log"}, ERROR, "forwarded", ["tool-result-missing"]),
        ({"mode": "log", "strict": True}, ERROR, "forwarded", ["tool-result-missing"]),
        ({}, ERROR, "blocked", ["tool-result-missing"]),
        ({}, WARNING, "forwarded", ["sibling-text"]),
        ({"strict": True}, WARNING, "blocked", ["sibling-text"]),
        ({"mode": "log", "rule": "sibling-text=block"}, WARNING, "blocked", ["sibling-text"]),
        ({"strict": True, "rule": "sibling-text=log"}, WARNING, "forwarded", ["sibling-text"]),
        ({"rule": "tool-result-missing=off"}, ERROR, "forwarded", []),
        (
            {"strict": True, "rule": "assistant-content-changed=block"},
            NOTE,
            "forwarded",
            ["assistant-content-changed"],
        ),
    ],
)
async def test_what_blocks(api, start_proxy, settings, body, action, rules):
    proxy = await start_proxy(**settings)
    api.will_answer(TURN.response, response("Four."))
    await proxy.post(TURN.request)

    answer = await proxy.post(body)

    assert (answer.action, answer.rules) == (action, rules)
    assert len(api.received) == (1 if action == "blocked" else 2)


async def test_a_block_can_be_a_403(start_proxy):
    answer = await (await start_proxy(block_status=403)).post(ERROR)

    assert (answer.status, answer.json["error"]["type"]) == (403, "permission_error")


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/v1/messages/batches"])
async def test_token_counts_and_batches_are_not_checked(api, proxy, path):
    api.will_answer({})

    answer = await proxy.post(ERROR, path)

    assert answer.status == 200
    assert "x-turnguard-action" not in answer.headers


async def test_a_finding_about_the_response_is_recorded_and_never_counts_as_a_block(
    api, start_proxy
):
    proxy = await start_proxy(strict=True)
    failed = server_result(
        content={"type": "web_search_tool_result_error", "error_code": "unavailable"}
    )
    api.will_answer(response(server_call(), failed, "I could not search."))

    record = await proxy.record(await proxy.post(request(user("Search."))))

    assert [(f["rule"], f["path"]) for f in record["findings"]] == [
        ("server-tool-error", "response.content.1")
    ]
    assert not record["would_block"]


async def test_a_rule_that_raises_is_skipped_and_the_others_count(api, start_proxy):
    raising = rule("raising", Severity.ERROR)(lambda check: check.reply)
    proxy = await start_proxy({"rules": [raising, *RULES.values()]})
    api.will_answer(response("Four."))

    healthy, broken = await proxy.post(TURN.reply()), await proxy.post(ERROR)

    assert (healthy.status, broken.rules) == (200, ["tool-result-missing"])
    assert await proxy.metric("turnguard_faults_total") == 2


async def test_a_finding_may_point_at_the_whole_request(start_proxy):
    whole = rule("whole", Severity.ERROR)(lambda _: iter([Problem((), "It is wrong.", "Mend it.")]))

    answer = await (await start_proxy({"rules": [whole]})).post(TURN.request)

    assert answer.json["error"]["message"] == "turnguard: whole at body: It is wrong. Mend it."


@pytest.mark.parametrize(
    ("owner", "part"),
    [
        (SplitBody, "of_bytes"),
        (Checker, "link_query"),
        (Checker, "check"),
        (Assembler, "feed"),
        (Checker, "answer"),
        (Metrics, "count"),
    ],
)
async def test_a_fault_anywhere_in_our_own_work_leaves_traffic_alone(
    api, proxy, monkeypatch, owner, part
):
    monkeypatch.setattr(owner, part, None)
    api.will_answer(TURN.response)

    answer = await proxy.post(TURN.request | {"stream": True})

    assert answer.data.endswith(b'{"type":"message_stop"}\n\n')
    assert await proxy.metric("turnguard_faults_total") == 1
