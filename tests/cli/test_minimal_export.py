"""`export --minimal`: the same finding under `check`, from the least, and none of the text."""

import io
import json
import re

import pytest

from tests import builders as b
from tests.harness import json_lines
from tests.shared_data import rejected_cases, reported_cases, shared_path
from turnguard.config.settings import Settings
from turnguard.explain.faults import faults_of, leading_fault
from turnguard.files.checking import FileChecker
from turnguard.files.minimal.reproduction import minimal
from turnguard.testing.api import error
from turnguard_rules import RULES
from turnguard_rules.checks.rule import Needs

SECRET = "zebrafish"


def checked(exchanges):
    file = io.BytesIO(json.dumps({"exchanges": exchanges}).encode())
    return [result.replayed for result in FileChecker(Settings()).check(file)]


def exported(exchanges):
    """As the store would give them, with each stream assembled."""
    return [
        {
            "request": {"headers": {}} | exchange["request"],
            "response": {"body": done.exchange.response.body},
            "record": done.record,
        }
        for exchange, done in zip(exchanges, checked(exchanges), strict=True)
    ]


def reproduced(exchanges):
    """The minimal export, once `check` has been seen to find the same fault in it."""
    whole = exported(exchanges)
    fault = leading_fault(whole[-1]["record"])
    small = minimal(json.loads(json.dumps(whole)), fault)
    again = faults_of(checked(small)[-1].record)
    assert (fault["rule"], fault["severity"]) in [(f["rule"], f["severity"]) for f in again]
    return small


def exchange(body, response=None):
    answer = {"status": 200, "body": response or b.response("Four.", id="msg_last")}
    return {"request": {"path": "/v1/messages", "body": body}, "response": answer}


def page_exchanges(rule):
    bad = json.loads(rule.example("Bad"))
    if Needs.REPLY in rule.needs:
        return [exchange(b.request(b.user("Count.")), {"stop_reason": "end_turn"} | bad)]
    if not rule.example("After this response"):
        return [exchange(bad)]
    good = json.loads(rule.example("Good"))
    cut = max(n for n, message in enumerate(good["messages"]) if message["role"] == "assistant")
    asked = good | {"messages": good["messages"][:cut]}
    return [exchange(asked, json.loads(rule.example("After this response"))), exchange(bad)]


def shows_itself(rule):
    try:
        exchanges = page_exchanges(rule)
        return leading_fault(checked(exchanges)[-1].record)["rule"] == rule.id
    except (ValueError, TypeError):
        return False


@pytest.mark.parametrize("rule", [id for id, rule in RULES.items() if shows_itself(rule)])
def test_each_pages_example_is_reproduced(rule):
    reproduced(page_exchanges(RULES[rule]))


def test_nearly_every_page_has_such_an_example():
    assert sum(map(shows_itself, RULES.values())) > 0.8 * len(RULES)


@pytest.mark.parametrize("kind", ["reported", "rejected", "subtle"])
def test_the_shared_cases_are_reproduced_without_their_words(kind):
    lines = shared_path("cases/subtle.jsonl").read_text().splitlines()
    subtle = [case for case in map(json.loads, lines) if case["kind"] != "accepted"]
    cases = {"reported": reported_cases(), "rejected": rejected_cases(), "subtle": subtle}[kind]
    faulty = [case for case in cases if leading_fault(checked(case["exchanges"])[-1].record)]

    for case in faulty:
        small = json.dumps(reproduced(case["exchanges"]))
        assert not re.search("lamp|shop|stock|desk", small, re.IGNORECASE), case["name"]
    assert len(faulty) > len(cases) / 2


def private_request(*messages):
    schema = {
        "type": "object",
        "description": SECRET,
        "properties": {SECRET: {"$ref": f"#/$defs/{SECRET}", "enum": [SECRET], "pattern": SECRET}},
        "$defs": {SECRET: {"type": "string", "default": SECRET, "format": SECRET}},
        "required": [SECRET],
    }
    tool = {"name": SECRET, "description": SECRET, "input_schema": schema}
    fields = {"system": SECRET, "metadata": {"user_id": SECRET}, "stop_sequences": [SECRET]}
    return b.request(*messages, tools=[tool], model=f"{SECRET}/claude-opus-4-{SECRET}", **fields)


def private_round(number):
    input = {SECRET: {"type": SECRET, "name": SECRET, "text": 4_815_162_342}}
    call = b.call(f"toolu_{SECRET}{number}", SECRET, input=input)
    return [b.assistant(SECRET, call), b.user(b.result(call["id"], f"{SECRET} {number}"))]


async def test_a_long_private_conversation_shrinks_to_its_fault(api, proxy, cli):
    api.will_answer(b.response("Four."))
    rounds = [message for number in range(300) for message in private_round(number)]
    rounds[301] = b.user(f"And the {SECRET}?")
    headers = {"x-turnguard-tag": SECRET, "x-team": SECRET, "user-agent": SECRET}
    sent = await proxy.post(private_request(b.user(SECRET), *rounds), headers=headers)
    await proxy.stop()

    small = cli("export", sent.id, "--minimal").stdout

    assert not re.search(f"{SECRET}|4815162342", small)
    assert len(json.loads(small)["exchanges"][0]["request"]["body"]["messages"]) == 3
    [result] = json_lines(cli("check", "--json", "-", input=small).stdout)
    assert [finding["rule"] for finding in result["findings"]] == ["tool-result-missing"]


async def test_a_rejection_keeps_its_block_and_quotes_nothing(api, proxy, cli):
    messages = [b.user(SECRET), *(m for number in range(8) for m in private_round(number))]
    messages[9]["content"].insert(0, b.thinking(SECRET, signature=SECRET))
    words = f"messages.9.content.0: Invalid `signature` in `thinking` block, near '{SECRET} 3'"
    api.will_answer(error(400, words))
    sent = await proxy.post(private_request(*messages))
    await proxy.stop()

    small = cli("export", sent.id, "--minimal").stdout

    assert SECRET not in small
    assert "messages.1.content.0: Invalid `signature` in `thinking` block" in small
    [result] = json_lines(cli("check", "--json", "-", input=small).stdout)
    assert result["rejection"]["path"] == "messages.1.content.0"


async def test_the_prior_exchange_stays_where_the_rule_needs_it(api, proxy, cli):
    turn = b.mixed_turn(messages=[b.user(SECRET), *private_round(1)])
    api.will_answer(turn.response)
    healthy = await proxy.post(turn.request)
    api.will_answer(b.response("Four."))
    sent = await proxy.post(turn.reply(tools=[b.WEB_SEARCH, b.STOCK | {"description": SECRET}]))
    await proxy.stop()

    small = cli("export", sent.id, "--minimal").stdout

    assert SECRET not in small
    results = json_lines(cli("check", "--json", "-", input=small).stdout)
    assert [[f["rule"] for f in r["findings"]] for r in results] == [[], ["tools-changed"]]
    assert "no finding or rejection" in cli("export", healthy.id, "--minimal").stderr


@pytest.mark.parametrize("words", ["ghp_" + "a1B2" * 9, "half of \ud83d"])
async def test_a_finding_that_the_store_has_masked_is_carried(words, api, proxy, cli):
    api.will_answer(b.response("Four."))
    body = private_request(b.user(SECRET), *private_round(1), b.assistant("Yes."), b.user(words))
    sent = await proxy.post(json.dumps(body).encode())
    [expected] = (await proxy.record(sent))["findings"]
    await proxy.stop()

    small = cli("export", sent.id, "--minimal").stdout

    [result] = json_lines(cli("check", "--json", "-", input=small).stdout)
    assert [finding["rule"] for finding in result["findings"]] == [expected["rule"]]
    assert SECRET not in small


async def test_the_export_of_a_blocked_exchange_has_no_rejection(start_proxy, cli):
    proxy = await start_proxy(mode="block")
    sent = await proxy.post(b.request(b.user("Count."), b.assistant(b.call()), b.user("Well?")))
    await proxy.stop()

    [result] = json_lines(cli("check", "--json", "-", input=cli("export", sent.id).stdout).stdout)

    assert [finding["rule"] for finding in result["findings"]] == ["tool-result-missing"]
    assert result["rejection"] is None
