"""What each fix does, and what the engine makes of them together."""

import json

import pytest

from tests.builders import (
    CONTAINER,
    QUESTION,
    assistant,
    call,
    client_turn,
    code,
    code_call,
    compaction,
    image,
    message,
    mixed_turn,
    opening,
    programmatic_turn,
    request,
    response,
    result,
    server_call,
    server_result,
    text,
    thinking,
    user,
)
from tests.rules.harness import Watcher, errors
from tests.rules.test_pages import findings_of
from turnguard.render.manual import grades
from turnguard_rules import RULES, Severity, repair
from turnguard_rules.checker import Checker, Request, Session
from turnguard_rules.checks.fixes import OUTPUT_END, OUTPUT_START
from turnguard_rules.checks.pairing.tool_result_missing import UNKNOWN_OUTCOME
from turnguard_rules.checks.rule import rule
from turnguard_rules.checks.server_calls.sibling_text import SENT_BESIDE
from turnguard_rules.model.edit import Fix, Replace, Safety
from turnguard_rules.model.finding import Problem
from turnguard_rules.repairs.engine import MAX_PASSES, SIGNATURE_WARNING, repair_request
from turnguard_rules.wire.body import parse_body

ASKED = user(QUESTION)


def unknown(id="toolu_1", **fields):
    return result(id, UNKNOWN_OUTCOME, is_error=True, **fields)


def made(done):
    return [f"{edit.safety} {edit.rule} {edit.location}" for edit in done.edits]


SAFE = {
    "a result behind text": (
        [assistant(call()), user("Hurry."), user(result())],
        [assistant(call()), user(result(), "Hurry.")],
    ),
    "split results": (
        [assistant(call("a"), call("b")), user(result("a")), user(result("b"))],
        [assistant(call("a"), call("b")), user(result("a"), result("b"))],
    ),
    "a result further down": (
        [assistant(call()), user("Well?"), assistant("Wait."), user(result(), "Now?")],
        [assistant(call()), user(result(), "Well?"), assistant("Wait."), user(text("Now?"))],
    ),
    "a result before its call": (
        [user(result()), assistant(call())],
        [assistant(call()), user(result())],
    ),
    "a result again, turns later": (
        [assistant(call()), user(result()), assistant("Four."), user(result(), "Thanks.")],
        [assistant(call()), user(result()), assistant("Four."), user(text("Thanks."))],
    ),
    "a result twice, spelled two ways": (
        [assistant(call()), user(result(), result(content=[text("4")]))],
        [assistant(call()), user(result())],
    ),
    "a loop in one message": (
        [assistant(call("a"), result("a"), call("b"), result("b"))],
        [assistant(call("a")), user(result("a")), assistant(call("b")), user(result("b"))],
    ),
    "a result with the role tool": (
        [assistant(call()), message("tool", result())],
        [assistant(call()), user(result())],
    ),
    "a stream's snapshots": (
        [assistant(call(), call(input={"n": 1}), call(input={"n": 1})), user(result())],
        [assistant(call(input={"n": 1})), user(result())],
    ),
    "input as JSON text": (
        [assistant(call(input='{"n": 1}')), user(result())],
        [assistant(call(input={"n": 1})), user(result())],
    ),
    "a notice inside a server pair": (
        [assistant(server_call()), user("Hurry."), assistant(server_result(), "Four."), user("Ok")],
        [assistant(server_call(), server_result()), user("Hurry."), assistant(text()), user("Ok")],
    ),
    "empty text in a result": (
        [assistant(call()), user(result(content=[text(""), text("4")]))],
        [assistant(call()), user(result(content=[text("4")]))],
    ),
    "empty blocks and turns": (
        [assistant(compaction(content=""), "Hm."), user(" "), assistant("", "Four."), user("Ok")],
        [assistant(text("Hm.")), assistant(text()), user("Ok")],
    ),
}

UNSAFE = {
    "an interrupted call": (
        [assistant(call(toolset_name="shop")), user("Stop.")],
        [assistant(call(toolset_name="shop")), user(unknown(toolset_name="shop"), "Stop.")],
    ),
    "a lost user message": (
        [assistant(call("a")), assistant(call("b")), user(result("b"))],
        [assistant(call("a")), user(unknown("a")), assistant(call("b")), user(result("b"))],
    ),
    "a late result under a reused id": (
        [
            *(assistant(call()), user("A"), assistant(call()), user("B")),
            *(assistant("Wait."), user(result(), "C")),
        ],
        [
            *(assistant(call()), user(unknown(), "A"), assistant(call()), user(result(), "B")),
            *(assistant("Wait."), user(text("C"))),
        ],
    ),
    "an orphan": (
        [assistant("Hm."), user(result(content=[text("4"), image()]))],
        [assistant("Hm."), user(OUTPUT_START, "4", image(), OUTPUT_END)],
    ),
    "two results that differ": (
        [assistant(call()), user(result(content="4"), result(content="5"))],
        [assistant(call()), user(result(), OUTPUT_START, "5", OUTPUT_END)],
    ),
    "text while a search waits": (
        [assistant(server_call(), call()), user(result()), user("Hurry.")],
        [
            assistant(server_call(), call()),
            user(result(content=[text("4"), text(SENT_BESIDE), text("Hurry.")])),
        ],
    ),
    "text while code waits for the result": (
        [assistant(code(), code_call()), user(result(), "Hurry.")],
        [assistant(call()), user(result(), "Hurry.")],
    ),
    "a search that cannot finish": (
        [assistant("Hm.", thinking(), server_call()), user("Go on.")],
        [assistant(text("Hm.")), user("Go on.")],
    ),
    "a server call sent as the client's": (
        [assistant("Hm.", call("srvtoolu_1")), user("Go on.")],
        [assistant(text("Hm.")), user("Go on.")],
    ),
    "unsigned thinking": (
        [assistant(thinking(signature=""), call()), user(result())],
        [assistant(call()), user(result())],
    ),
}


@pytest.mark.parametrize(("before", "after"), SAFE.values(), ids=SAFE)
@pytest.mark.parametrize("unsafe", [False, True])
def test_a_safe_fix(before, after, unsafe):
    done = repair([ASKED, *before], unsafe=unsafe)

    assert done.request == [ASKED, *after]
    assert {edit.safety for edit in done.edits} == {"safe"}
    assert not done.has_errors


@pytest.mark.parametrize(("before", "after"), UNSAFE.values(), ids=UNSAFE)
def test_an_unsafe_fix_is_made_only_when_asked_for(before, after):
    done = repair([ASKED, *before], unsafe=True)

    assert done.request == [ASKED, *after]
    assert not done.has_errors
    assert repair([ASKED, *before]).has_errors


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_page_names_the_grade_of_its_examples_fix(rule):
    fixes = [f.fix for f in findings_of(rule, "Bad") if f.rule == rule.id and f.fix]

    assert {fix.safety for fix in fixes} <= set(grades(rule))
    assert bool(grades(rule)) == ("\n## Fix\n" in rule.page)


@pytest.mark.parametrize("ids", [("a|1", "a.1"), ("a", "a"), ("", "")])
def test_renamed_calls_keep_their_own_results(ids):
    calls = [call(id, input={"n": n}) for n, id in enumerate(ids)]

    done = repair([ASKED, assistant(*calls), user(*(result(id, "ok") for id in ids))])

    _, asked, answered = (m["content"] for m in done.request)
    assert [c["input"] for c in asked] == [{"n": 0}, {"n": 1}]
    assert [c["id"] for c in asked] == [r["tool_use_id"] for r in answered]
    assert done.findings == []


@pytest.mark.parametrize(
    "messages",
    [
        [assistant(call()), {"role": "tool", "tool_call_id": "toolu_1", "content": "4"}],
        [assistant(call()), {"role": "user", "content": [[result()]]}],
        [assistant("Four."), user(text(""))],
    ],
    ids=["a result in another API's shape", "a nested result", "an empty last turn"],
)
def test_a_fault_is_left_where_a_fix_would_mislead(messages):
    done = repair([ASKED, *messages], unsafe=True)

    assert (done.edits, done.has_errors) == ([], True)


def test_what_a_summary_stands_for_is_left_alone():
    messages = [ASKED, assistant(call()), user("Stop."), assistant(compaction()), user("Go on.")]

    assert repair(messages, unsafe=True).edits == []


@pytest.mark.parametrize(
    ("sent", "restored"), [(None, CONTAINER), ({"skills": []}, {"skills": [], "id": CONTAINER})]
)
def test_a_container_is_restored_from_the_prior_response(sent, restored):
    turn = programmatic_turn()

    done = repair(turn.reply(container=sent), turn.request, turn.response)

    assert (done.request["container"], done.findings) == (restored, [])
    assert repair(turn.reply(container=sent)).has_errors


def test_a_threads_held_call_is_answered_but_never_edited():
    turn, waiting = client_turn(), mixed_turn()

    done = repair(turn.reply_on_thread("Stop."), turn.request, turn.response, unsafe=True)
    left = repair(waiting.reply_on_thread("Stop."), waiting.request, waiting.response, unsafe=True)

    assert done.request["messages"] == [user(unknown(), "Stop.")]
    assert [edit.rule for edit in left.edits] == ["tool-result-missing", "sibling-text"]


def test_edits_and_origins_lead_into_the_request_as_it_was_sent():
    done = repair(
        [ASKED, assistant("", call("a"), call("b")), user("Hm."), user(result("a"))], unsafe=True
    )

    assert made(done) == [
        "safe tool-result-not-first messages.2.content",
        "safe empty-content messages.1.content.0",
        "unsafe tool-result-missing messages.1.content.2",
    ]
    assert [done.origin(("messages", 2, "content", place)) for place in range(3)] == [
        ("messages", 3, "content", 0),
        ("messages", 2, "content"),
        ("messages", 2, "content"),
    ]


def test_an_edit_before_thinking_says_what_it_may_cost():
    history = [ASKED, assistant(call("a")), user("A"), assistant(thinking(), call("b")), user("B")]

    first, second = repair(history, unsafe=True).edits

    assert (SIGNATURE_WARNING in first.summary, SIGNATURE_WARNING in second.summary) == (
        True,
        False,
    )


def test_a_moved_block_keeps_its_bytes_wherever_the_request_lies():
    block = '{"type":"tool_use", "id":"a","name":"n","input":{"n":123456789012345678901234.50}}'
    body = f'{{"messages":[{{"role":"user","content":[{json.dumps(text())},{block}]}}]}}'

    mended = repair(json.loads(body)).apply_to(f'{{"body":{body}}}', under=("body",))

    assert f'{{"role":"assistant","content":[{block}]}}' in mended


def test_faults_without_a_fix_do_not_hide_those_after_them():
    stuck = [assistant(call("a")), message("tool", "4"), user("Go on.")] * 150
    moved = [assistant(call("b")), user("Well?"), assistant("Wait."), user(result("b"), "Now?")]

    done = repair([ASKED, *stuck, *moved])

    assert made(done) == ["safe tool-result-missing messages.451.content.0"]


def test_a_thousand_faults_take_one_pass():
    turns = [m for n in range(1000) for m in (assistant(call(f"t{n}")), user("Stop."))]

    done = repair([ASKED, *turns], unsafe=True)

    assert (len(done.edits), len(done.passes), done.has_errors) == (1000, 1, False)


def test_a_fix_that_never_helps_still_ends():
    @rule("stubborn", Severity.ERROR)
    def stubborn(check):
        yield Problem((), "No.", "No.", fix=Fix(Safety.SAFE, "Tried.", [Replace(("model",), "m")]))

    checker, sent = Checker(rules=[stubborn]), Request(request(ASKED))

    done = repair_request(checker, sent, Session(checker).check(sent))

    assert (len(done.passes), done.has_errors) == (MAX_PASSES, True)


def test_a_history_that_will_be_resent_gets_no_fix_that_the_next_turn_would_lack():
    turn = opening(response(thinking(), call("a"), call("b")))
    body = turn.reply(result("a"), echo=[thinking("Edited."), call("a"), call("b")])
    body["messages"].append(user(result("b")))
    watcher = Watcher(turn)

    once, resent = (
        repair_request(
            watcher.session.checker, Request(body), watcher.review(body), unsafe=True, resent=resent
        )
        for resent in (False, True)
    )

    assert [edit.rule for edit in once.edits] == ["tool-results-split", "thinking-changed"]
    assert resent.edits == []


def test_a_safe_repair_keeps_a_lone_surrogate_and_still_reports_it():
    done = repair([ASKED, assistant(call()), user("Hm.", result(content="\ud83d"))])

    assert done.request[-1] == user(result(content="\ud83d"), "Hm.")
    assert errors(done.findings) == ["error lone-surrogate messages.2.content.0.content"]


def test_every_lone_surrogate_leaves_the_bytes():
    data = json.dumps(request(user(*["\ud83d"] * 250))).encode()
    checker, sent = Checker(), Request(parse_body(data))

    done = repair_request(checker, sent, Session(checker).check(sent), unsafe=True)

    assert parse_body(done.apply_to(data)) == done.request == request(user(*["\ufffd"] * 250))
