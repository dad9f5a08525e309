"""What holds for every repair, shown on real recordings that are broken at random."""

import copy
import json
import random
from functools import cache

import pytest

from tests.builders import assistant, call, result, server_result, user
from tests.rules import breakages
from tests.rules.harness import Watcher, errors
from tests.rules.test_recorded import accepted, replay
from tests.shared_data import reported_cases, shared_path
from turnguard_rules import check, pending_server_calls, repair
from turnguard_rules.checker import Checker, Request, Session
from turnguard_rules.checks import HEADINGS
from turnguard_rules.checks.pairing.tool_result_missing import UNKNOWN_OUTCOME
from turnguard_rules.model.paths import value_at
from turnguard_rules.repairs.engine import MAX_PASSES, repair_request

pytestmark = pytest.mark.slow
TRIALS = 400
ENDING = (assistant("Done."), user("Thanks."))


@cache
def histories():
    """The messages of each accepted request that has a tool turn."""
    whole = (body["messages"] for _, body, _, _ in accepted() if "thread" not in body)
    return [m for m in whole if any(b["type"].endswith("tool_use") for b in blocks(m))]


def broken(ways, most=5, ending=ENDING):
    for seed in range(TRIALS):
        chance = random.Random(seed)
        messages = copy.deepcopy(chance.choice(histories()))
        for way in chance.choices(ways, k=chance.randint(1, most)):
            way(chance, messages)
        yield seed, [*messages, *ending]


def listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def blocks(messages):
    return [block for message in messages for block in listed(message["content"])]


def words(messages):
    """The user's and the client tools' text."""
    said = blocks(m for m in messages if m["role"] == "user")
    results = [b for b in blocks(messages) if b["type"] == "tool_result"]
    inner = [item for block in results for item in listed(block.get("content"))]
    return {block["text"] for block in said + inner if block.get("text", "").strip()}


def substance(messages):
    """Every block but an empty one, without the ids that may be rewritten."""
    kept = (b for b in blocks(messages) if b.get("text") != "")
    return {json.dumps({**b, "id": "", "tool_use_id": ""}, sort_keys=True) for b in kept}


def as_the_proxy_would(messages):
    request, checker = Request({"messages": messages}, messages_only=True), Checker()
    checked = Session(checker).check(request)
    return repair_request(checker, request, checked, unsafe=True, resent=True)


def test_healthy_requests_are_left_alone():
    repairs = [(name, body, repair(body, unsafe=True)) for name, body, _, _ in accepted()]

    assert len(repairs) > 100
    for name, body, done in repairs:
        assert (done.edits, done.request) == ([], body), name


def test_repair_ends_with_no_error_and_is_idempotent():
    mended = 0
    for seed, messages in broken(breakages.ALL):
        sent = copy.deepcopy(messages)
        done = repair(messages, unsafe=True)

        assert messages == sent, seed
        assert len(done.passes) < MAX_PASSES / 4, seed
        assert errors(done.findings) == errors(check(done.request)) == [], seed
        assert repair(done.request, unsafe=True).edits == [], seed
        assert all(value_at({"messages": sent}, edit.path) is not None for edit in done.edits), seed
        mended += bool(done.edits)
    assert mended > TRIALS * 0.7


def test_no_repair_loses_words_or_makes_up_an_outcome():
    for seed, messages in broken(breakages.ALL):
        after = repair(messages, unsafe=True).request

        assert words(messages) <= words(after), seed
        sent = blocks(messages)
        outputs = {
            json.dumps(listed(b.get("content"))[:1]) for b in sent if b["type"] == "tool_result"
        }
        for block in blocks(after):
            if block["type"].endswith("_tool_result"):
                assert block in sent, seed
            elif block["type"] == "tool_result" and not block.get("is_error"):
                first = listed(block.get("content"))[:1]
                assert json.dumps(first) in outputs or "[]" in outputs, seed
                assert block.get("content") != UNKNOWN_OUTCOME, seed


def test_safe_repair_loses_and_invents_nothing():
    for seed, messages in broken(breakages.ALL):
        done = repair(messages)

        assert {edit.safety for edit in done.edits} <= {"safe"}, seed
        assert substance(done.request) == substance(messages), seed
        assert len(blocks(done.request)) <= len(blocks(messages)), seed


def test_safe_repair_is_enough_where_nothing_was_lost():
    for seed, messages in broken(breakages.LOSSLESS, most=1):
        # Text beside results, while a server call waits, takes an unsafe fix.
        if not any(block["type"].endswith("_tool_use") for block in blocks(messages)):
            assert errors(repair(messages).findings) == [], seed


def test_a_history_that_has_grown_is_mended_in_the_same_bytes():
    later = [assistant(call("a|1"), call("b")), user("Stop.", result("c"), result("a|1"))]
    for seed, messages in broken(breakages.ALL):
        first, second = (
            as_the_proxy_would(sent).apply_to(json.dumps({"messages": sent}))
            for sent in (messages, messages + later)
        )

        assert second.startswith(first.removesuffix("]}")), seed
        assert json.loads(first) == as_the_proxy_would(messages).request, seed


def test_the_reply_to_a_mended_request_does_not_change_how_it_is_mended():
    resumed = 0
    for seed, messages in broken(breakages.ALL, ending=[user("Go on.")]):
        first = as_the_proxy_would(messages).request["messages"]
        finished = [server_result(id) for id in pending_server_calls(first)]

        grown = [*messages, assistant(*finished, "Done."), user("Thanks.")]

        assert as_the_proxy_would(grown).request["messages"][: len(first)] == first, seed
        resumed += bool(finished)
    assert resumed


def test_every_reported_pairing_fault_is_mended_with_all_its_words():
    pairing = {rule.id for rule in (*HEADINGS["Pairing"], *HEADINGS["Server calls"])}
    lines = shared_path("cases/rejected.jsonl").read_text().splitlines()
    cases = [
        c
        for c in reported_cases() + list(map(json.loads, lines))
        if c["expect"].get("rule") in pairing
    ]

    assert len(cases) > 20
    for case in cases:
        *earlier, (body, _, _) = replay(case, Watcher())
        done = repair(body, *(earlier[-1][:2] if earlier else ()), unsafe=True)
        assert done.edits, case["name"]
        assert errors(done.findings) == [], case["name"]
        assert words(body["messages"]) <= words(done.request["messages"]), case["name"]
