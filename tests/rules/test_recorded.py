"""Recorded traffic and reported bugs, through the library alone."""

import gzip
import json

import pytest

from tests.builders import result
from tests.rules.harness import Watcher, brief, errors
from tests.shared_data import recordings, rejected_cases, reported_cases, shared_path
from turnguard_rules import build_continuation, check
from turnguard_rules.checker import Request, Session
from turnguard_rules.wire import endpoints
from turnguard_rules.wire.assembler import Assembler
from turnguard_rules.wire.body import parse_value

pytestmark = pytest.mark.slow


def replay(recording, watcher):
    """Each checked request, its response if the API gave one, and its findings."""
    for exchange in recording["exchanges"]:
        body, answer = exchange["request"]["body"], exchange["response"]
        if "count_tokens" in exchange["request"]["path"]:
            continue
        findings, reply = watcher.review(parse_value(body)).findings, None
        if answer["status"] == 200:
            assembler = Assembler()
            assembler.feed(answer.get("sse", "").encode())
            reply = answer.get("body") or assembler.message()
            findings = findings + watcher.see(body, reply)
        yield body, reply, findings


def accepted():
    for recording in recordings():
        for body, reply, findings in replay(recording, Watcher()):
            if reply is not None:
                yield recording["name"], body, reply, findings


def test_accepted_requests_have_no_error_and_few_warnings():
    warned = []
    for name, _, _, findings in accepted():
        assert errors(findings) == [], name
        warned.append(any(finding.severity == "warning" for finding in findings))
    assert sum(warned) <= 0.03 * len(warned)


def test_every_recorded_tool_turn_can_be_continued():
    for name, body, reply, _ in accepted():
        if reply["stop_reason"] not in ("tool_use", "pause_turn"):
            continue
        calls = [block for block in reply["content"] if block["type"] == "tool_use"]
        results = [result(c["id"], toolset_name=c.get("toolset_name")) for c in calls]
        continuation = build_continuation(
            body["messages"], reply, body.get("tools", []), results, container=body.get("container")
        )
        assert errors(check(body | continuation, body, reply)) == [], name


def test_reported_bugs_are_caught_and_their_fixes_pass():
    for case in reported_cases():
        watcher, expect = Watcher(), case["expect"]
        *earlier, last = (findings for _, _, findings in replay(case, watcher))
        wanted = f"{expect['severity']} {expect['rule']} {expect.get('path', '')}"
        assert any(line.startswith(wanted) for line in brief(last)), case["name"]
        for findings in (*earlier, watcher.review(case["fixed"]).findings):
            assert errors(findings) == [], case["name"]


def test_no_request_that_a_cloud_accepted_has_an_error():
    lines = gzip.decompress(shared_path("traffic/clouds/recordings.jsonl.gz").read_bytes())
    exchanges = [e for line in lines.splitlines() for e in json.loads(line)["exchanges"]]
    sent = [e["request"] for e in exchanges if e["response"]["status"] == 200]
    routed = [(one["body"], endpoints.match("POST", one["path"])) for one in sent]
    checked = [Session().check(Request(body, model=route.model)) for body, route in routed if route]

    assert len(checked) > 40
    assert [(errors(c.findings), c.faults) for c in checked] == [([], [])] * len(checked)


NOW_A_WARNING = {
    # Its image is 2,200 pixels wide, and the API has since allowed 3,000.
    "old-wide-image-meets-many-image-cap",
    # The SDK's own tool runner does the same.
    "call-before-fallback-replayed",
}


def test_rejections_that_the_request_decides_are_predicted_and_their_fixes_pass():
    for case in rejected_cases():
        watcher, expect, name = Watcher(), case["expect"], case["name"]
        *earlier, last = (findings for _, _, findings in replay(case, watcher))
        if expect["blocks"]:
            severity = "warning" if name in NOW_A_WARNING else "error"
            assert (last[0].severity, last[0].location) == (severity, expect["path"]), name
        elif expect["blocks"] is False:
            assert errors(last) == [], name
        for findings in (*earlier, watcher.review(case["fixed"]).findings):
            assert errors(findings) == [], name
