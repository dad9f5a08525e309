"""The probe's verdicts, with the real SDK against scripted APIs."""

import asyncio
from contextlib import closing

import pytest
from aiohttp import web

from tests.harness import DUMMY_KEY
from tests.probe.apis import Agreeing, Lenient, Strict
from turnguard.config.settings import Settings
from turnguard.probe.client import Client
from turnguard.probe.examples import EXAMPLES
from turnguard.probe.experiment import trials
from turnguard.probe.kinds import CLIENT_ONLY, KINDS, MIXED, PROGRAMMATIC
from turnguard.testing.api import error
from turnguard.testing.replies import message, server_tool_use, text, tool_use


@pytest.fixture
def probe(api):
    async def run(kind, behaviour=None, upstream=api.url):
        api.otherwise = behaviour
        settings = Settings(upstream=upstream)
        with closing(Client(settings, DUMMY_KEY, settings.redactor(b"key"))) as client:
            done = await asyncio.to_thread(list, trials(kind, "claude-test", client.send))
        assert len(api.received) <= client.requests <= kind.max_requests
        return {trial.case: trial for trial in done}

    return run


def verdicts(done):
    return {trial.verdict for trial in done.values()}


EXPECTED = {
    "client-only": {
        "missing result": ("error", "tool-result-missing"),
        "text after results": ("warning", "sibling-text"),
        "tool removed": ("warning", "tools-changed"),
        "tool edited": ("warning", "tools-changed"),
        "text before results": ("error", "tool-result-not-first"),
    },
    "mixed": {
        "missing result": ("error", "tool-result-missing"),
        "text after results": ("error", "sibling-text"),
        "tool removed": ("error", "pending-tool-removed"),
        "tool edited": ("error", "tools-changed"),
    },
    "programmatic": {
        "missing result": ("error", "tool-result-missing"),
        "text after results": ("error", "sibling-text"),
        "tool removed": ("error", "tools-changed"),
        "tool edited": ("error", "tools-changed"),
        "no container": ("error", "container-missing"),
    },
}


@pytest.mark.parametrize("name", KINDS)
async def test_an_api_that_agrees(probe, api, name):
    done = await probe(KINDS[name], Agreeing())

    assert verdicts(done) == {"agrees"}
    assert done.pop("control").rules == []
    assert {case: (t.severity, *t.rules) for case, t in done.items()} == EXPECTED[name]
    assert len(api.received) == KINDS[name].max_requests


@pytest.mark.parametrize("name", KINDS)
async def test_an_api_that_accepts_errors_disagrees_though_each_turn_is_used_up(probe, name):
    done = await probe(KINDS[name], Lenient())

    assert {trial.answer for trial in done.values()} == {"accepted"}
    errors = {case for case, (severity, _) in EXPECTED[name].items() if severity == "error"}
    assert {case for case, trial in done.items() if trial.verdict == "disagrees"} == errors


async def test_an_api_that_rejects_warnings_disagrees(probe):
    done = await probe(CLIENT_ONLY, Strict())

    disagreed = [trial for trial in done.values() if trial.verdict == "disagrees"]
    assert [(t.severity, t.status) for t in disagreed] == [("warning", 400)] * 3


@pytest.mark.parametrize("name", KINDS)
async def test_a_lone_call_still_has_its_result_go_missing(probe, name):
    behaviour = Agreeing()
    behaviour.items = ("lamp",)

    done = await probe(KINDS[name], behaviour)

    assert done["missing result"].rule == "tool-result-missing"
    assert verdicts(done) == {"agrees"}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (message(text("No.")), "it stopped with end_turn"),
        (message(tool_use("check_stock")), "it made a client-only one"),
        (message(tool_use("check_stock"), stop_reason="max_tokens"), "it stopped with max_tokens"),
        (
            message(server_tool_use("web_search"), tool_use("check_stock") | {"id": "not valid"}),
            "cannot be continued",
        ),
    ],
)
async def test_a_model_that_does_not_make_the_turn_is_inconclusive(probe, api, reply, reason):
    done = await probe(MIXED, reply)

    assert verdicts(done) == {"inconclusive"}
    assert reason in done["control"].reason
    assert len(api.received) == 1


async def test_a_turn_that_fails_to_come_once_costs_only_its_own_case(probe, api):
    behaviour = Agreeing()
    api.will_answer(behaviour, behaviour, message(text("No.")))

    done = await probe(PROGRAMMATIC, behaviour)

    assert done.pop("missing result").verdict == "inconclusive"
    assert verdicts(done) == {"agrees"}


async def test_nothing_is_concluded_after_a_failed_control(probe, api):
    api.will_answer(Agreeing(), error(400, "Never."))

    done = await probe(PROGRAMMATIC)

    assert verdicts(done) == {"inconclusive"}
    assert done["control"].api_error == "Never."
    assert len(api.received) == 2


@pytest.mark.parametrize("status", [200, 307, 401, 404, 422, 429, 500, 529])
async def test_only_a_400_is_a_rejection_and_nothing_is_sent_twice(probe, api, status):
    behaviour = Agreeing()
    headers = {"x-should-retry": "true", "retry-after-ms": "1", "location": "/v1/messages"}
    api.will_answer(behaviour, behaviour, web.Response(status=status, headers=headers, text="<p>"))

    done = await probe(CLIENT_ONLY, behaviour)

    odd = done.pop("missing result")
    assert (odd.verdict, odd.answer, odd.status) == ("inconclusive", "failed", status)
    assert verdicts(done) == {"agrees"}
    assert len(api.received) == CLIENT_ONLY.max_requests


async def test_a_dropped_connection_is_inconclusive(probe):
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    done = await probe(MIXED, hang_up)

    assert verdicts(done) == {"inconclusive"}
    assert "no answer" in done["control"].reason


async def test_a_block_by_turnguard_is_not_the_apis_answer(probe, proxy):
    done = await probe(MIXED, Lenient(), upstream=proxy.url)

    assert done.pop("control").verdict == "agrees"
    assert verdicts(done) == {"inconclusive"}


async def test_each_rule_that_one_request_decides_is_tried_on_its_own(probe, api):
    done = await probe(EXAMPLES, Agreeing())

    assert verdicts(done) == {"agrees"}
    assert done.pop("control").rules == []
    assert {"lone-surrogate", "tool-schema-invalid", "media-invalid"} < done.keys()
    assert [trial.rules for trial in done.values()] == [[case] for case in done]
    assert len(api.received) == EXAMPLES.max_requests


async def test_a_model_that_refuses_a_good_example_leaves_only_that_rule_open(probe, api):
    api.will_answer(Lenient(), error(400, "This model has no eyes."))

    done = await probe(EXAMPLES, Agreeing())

    assert "no eyes" in done.pop(EXAMPLES.rules[0].id).reason
    assert verdicts(done) == {"agrees"}


async def test_no_example_is_sent_after_a_failed_control(probe, api):
    done = await probe(EXAMPLES, error(401, "Who?"))

    assert (verdicts(done), len(api.received)) == ({"inconclusive"}, 1)
