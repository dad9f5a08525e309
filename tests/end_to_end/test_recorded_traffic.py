"""Real recorded traffic, and reported bugs, through the running proxy in block mode."""

import copy

import orjson
from aiohttp import web

from tests.harness import json_lines
from tests.shared_data import recordings, reported_cases, shared_path, subtle_cases


def recorded_answer(recorded):
    is_stream = "sse" in recorded
    data = recorded["sse"].encode() if is_stream else orjson.dumps(recorded.get("body"))
    kind = "text/event-stream" if is_stream else "application/json"
    return web.Response(status=recorded["status"], body=data, content_type=kind)


async def replay(api, proxy, exchange, key="test-key"):
    sent, data = exchange["request"], orjson.dumps(exchange["request"]["body"])
    api.otherwise = recorded_answer(exchange["response"])
    api.received.clear()
    answer = await proxy.post(data, sent["path"], key, sent.get("headers"))
    if api.received:
        assert (api.received[0].data, answer.data) == (data, api.otherwise.body)
    return answer


async def test_no_accepted_request_is_blocked_and_few_are_warned_about(api, proxy):
    accepted, blocked = set(), []
    for recording in recordings():
        for exchange in recording["exchanges"]:
            answer = await replay(api, proxy, exchange)
            if exchange["response"]["status"] == 200:
                accepted.add(answer.headers.get("x-turnguard-exchange", object()))
                blocked += [] if api.received else [(recording["name"], answer.rules)]
    assert await proxy.metric("turnguard_faults_total") == 0
    assert await proxy.metric("turnguard_dropped_total") == 0
    await proxy.stop()

    records = [record for record in proxy.records if record["id"] in accepted]
    warned = [r for r in records if any(f["severity"] == "warning" for f in r["findings"])]
    assert (blocked, len(accepted)) == ([], 1521)
    assert len(warned) <= 0.03 * len(accepted)
    assert [record["failure"] for record in records if record["failure"]] == []


def breakages(body):
    """Each way to break the request's last result, with the rules that must catch it."""
    answers = [m for m in body["messages"] if m["role"] == "user"][-1]
    blocks = answers["content"] if isinstance(answers["content"], list) else []
    results = [block for block in blocks if block["type"] == "tool_result"]
    if not results:
        return
    last, text = results[-1], {"type": "text", "text": "Go on."}
    others = [block for block in blocks if block is not last]
    for content, rules in [
        (others or [text], {"tool-result-missing"}),
        ([last, *blocks], {"tool-result-duplicate"}),
        (
            [last | {"tool_use_id": "toolu_x"}, *others],
            {"tool-result-missing", "tool-result-orphan"},
        ),
        ([text, *blocks], {"tool-result-not-first"}),
    ]:
        answers["content"] = content
        yield body, rules


async def test_breaking_a_real_turn_is_blocked_every_time(api, proxy):
    broken = {}
    for recording in recordings():
        for exchange in recording["exchanges"]:
            if (
                exchange["response"]["status"] != 200
                or "count_tokens" in exchange["request"]["path"]
            ):
                continue
            for body, rules in breakages(copy.deepcopy(exchange["request"]["body"])):
                broken[(await proxy.post(body)).id] = rules, recording["name"]
            await replay(api, proxy, exchange)
    await proxy.stop()

    assert len(broken) > 1000
    records = {record["id"]: record for record in proxy.records}
    for id, (rules, name) in broken.items():
        errors = {f["rule"] for f in records[id]["findings"] if f["severity"] == "error"}
        # Text in place of the only result also ends the turn under an open server call.
        errors.discard("server-result-missing")
        assert (records[id]["action"], errors) == ("blocked", rules), name


def is_expected(case, findings):
    return any(case["expect"].items() <= finding.items() for finding in findings)


async def test_every_reported_bug_is_named_and_its_fix_passes(api, proxy):
    for case in reported_cases():
        answers = [
            await replay(api, proxy, exchange, case["name"]) for exchange in case["exchanges"]
        ]
        *earlier, faulty = answers
        api.otherwise = web.Response()
        fixed = await proxy.post(case["fixed"], key=case["name"])

        assert is_expected(case, (await proxy.record(faulty))["findings"]), case["name"]
        assert {answer.action for answer in (*earlier, fixed)} == {"forwarded"}, case["name"]


def test_check_names_every_reported_bug_too(cli):
    cases = reported_cases()

    checked = cli("check", "--json", shared_path("cases/reported.jsonl"))

    last_of_each_line = {line["line"]: line["findings"] for line in json_lines(checked.stdout)}
    assert (checked.returncode, len(cases)) == (1, 36)
    for case, findings in zip(cases, last_of_each_line.values(), strict=True):
        assert is_expected(case, findings), case["name"]


# The rule, the source and some words of a finding about each case's last exchange.
SUBTLE = {
    "delta-for-unopened-index": ("stream-malformed", "upstream", "block 2, which never started"),
    "gateway-drops-signature-delta": ("thinking-changed", "upstream", "came that way"),
    "first-json-fragment-lost": ("tool-input-invalid", "upstream", "check_stock"),
    "tool-use-stop-with-no-call": ("stop-reason-mismatch", "upstream", "holds no call"),
    "stream-ends-inside-call": (
        "response-incomplete",
        "upstream",
        "inside the call to check_stock",
    ),
    "empty-reply-after-result": ("empty-reply", "model", "no text was ever given"),
    "same-failing-call-forever": ("tool-loop", "model", "the same input and the same error"),
    "fragments-parsed-alone-empty-input": ("tool-input-changed", "client", "echoed with none"),
    "gateway-ignores-thread": ("thread-forgotten", "upstream", "from 23,000 tokens to 90"),
}


async def test_every_subtle_case_tells_what_it_should(api, proxy):
    for case in subtle_cases():
        name = case["name"]
        answers = [await replay(api, proxy, exchange, name) for exchange in case["exchanges"]]
        record = await proxy.record(answers[-1])
        findings = [finding for finding in record["findings"] if finding["severity"] != "note"]

        assert {answer.action for answer in answers} == {"forwarded"}, name
        if case["kind"] == "rejected":
            assert record["rejection"]["path"].startswith(case["expect"]["path"]), name
        elif name in SUBTLE:
            rule, source, words = SUBTLE[name]
            said = [(f["rule"], f["source"], words in f["message"]) for f in findings]
            assert said == [(rule, source, True)], name
        else:
            assert (findings, bool(record["cache_miss"])) == ([], case["kind"] == "silent"), name
