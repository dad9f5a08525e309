import pytest

from tests.builders import (
    QUESTION,
    Exchange,
    assistant,
    call,
    client_turn,
    code_call,
    mixed_turn,
    programmatic_turn,
    request,
    response,
    result,
    server_call,
    server_result,
    text,
    user,
)
from tests.rules.harness import Watcher, brief
from turnguard.redaction import Redactor
from turnguard_rules import RULES, Severity
from turnguard_rules.checker import Checker, Request, Session
from turnguard_rules.checks.rule import rule
from turnguard_rules.wire.body import parse_body

SECRET = "sk-ant-" + "api03-" + "a1B2c3D4e5" * 9


def about(answer, *seen):
    body = seen[-1].reply() if seen else request(user(QUESTION))
    return brief(Watcher(*seen).see(body, answer))


def test_a_turn_that_ends_with_a_call_open():
    assert about(response("Wait.", server_call())) == [
        "warning server-call-unresolved response.content.1"
    ]
    assert about(response("Four."), mixed_turn()) == [
        "warning server-call-unresolved response.content"
    ]


@pytest.mark.parametrize("stop", ["pause_turn", "tool_use", "max_tokens", "tea_break"])
def test_other_stops_may_leave_a_call_open(stop):
    calls = [call()] if stop == "tool_use" else []
    assert about(response(server_call(), *calls, stop_reason=stop)) == []


@pytest.mark.parametrize(
    "failure",
    [
        server_result(content={"type": "web_search_tool_result_error", "error_code": "busy"}),
        server_result(name="mcp", is_error=True),
    ],
)
def test_a_server_error_is_reported_and_closes_its_call(failure):
    assert about(response(failure), mixed_turn()) == [
        "warning server-tool-error response.content.0"
    ]


def test_a_successful_server_result():
    assert about(response(server_result(), "Four."), mixed_turn()) == []


@pytest.mark.parametrize("reply", [Exchange.reply, Exchange.reply_on_thread])
@pytest.mark.parametrize("budget", [{"max_round_trips": 2}, {"max_open_seconds": 120}])
def test_a_call_that_outstays_its_budget(reply, budget):
    turn = programmatic_turn()
    watcher = Watcher(turn, **budget)
    seen = []
    for number in (2, 3, 4):
        watcher.now += 60
        turn = Exchange(reply(turn), response(code_call(f"toolu_{number}"), id=f"msg_{number}"))
        seen.append(brief(watcher.see(turn.request, turn.response)))
    assert seen == [[], [], ["warning open-call-budget response.content"]]


def secrets_in(body, everywhere=False):
    watcher = Watcher(rules={"secret-in-request": "block"} if everywhere else {})
    return watcher.review(body, scan=Redactor(b"key").find).findings


def test_a_secret_is_placed_but_not_quoted():
    findings = secrets_in(client_turn().reply(result(content=[text(f"Use {SECRET}")])))
    assert brief(findings) == ["warning secret-in-request messages.2.content.0"]
    assert SECRET[-12:] not in repr(findings)


def test_older_secrets_are_sought_only_on_request():
    body = request(user(SECRET), assistant("Noted."), user("Thanks."), system=SECRET)
    assert secrets_in(body) == []
    assert brief(secrets_in(body, everywhere=True)) == [
        "warning secret-in-request system",
        "warning secret-in-request messages.0.content",
    ]


def test_an_unreadable_body_gives_the_parsers_reason():
    findings = Watcher().review(parse_body(b'{"model": }')).findings
    assert brief(findings) == ["warning body-unreadable body"]
    assert "column 11" in findings[0].message


def test_a_rule_that_raises_leaves_the_others_standing():
    broken = rule("broken", Severity.ERROR)(lambda check: check.reply)
    checker = Checker(rules=[broken, *RULES.values()])

    checked = Session(checker).check(Request(client_turn().reply("Never mind.")))

    assert brief(checked.findings) == ["error tool-result-missing messages.1.content.0"]
    assert [id for id, _ in checked.faults] == ["broken"]
