import shutil
import subprocess
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.builders import client_turn, request, response, user
from tests.harness import eventually
from tests.postgres import free_port
from turnguard.telemetry.metrics import STUCK_AFTER
from turnguard.testing.api import ScriptedAPI

TRACE, PARENT = "ab" * 16, "cd" * 8
BROKEN = client_turn().reply("A private remark.")


async def test_an_exchange_is_a_span_under_the_callers_with_no_content(serve):
    async with ScriptedAPI().running() as collector:
        collector.otherwise = {}
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        proxy = await serve("--mode", "block", env=env)
        await proxy.post(BROKEN, headers={"traceparent": f"00-{TRACE}-{PARENT}-01"})
        await proxy.stop()

    [sent] = collector.received
    [span] = ExportTraceServiceRequest.FromString(sent.data).resource_spans[0].scope_spans[0].spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert [e.attributes[0].value.string_value for e in span.events] == ["tool-result-missing"]
    assert b"private" not in sent.data


async def test_a_span_follows_the_genai_conventions(api, serve):
    cached = {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    api.otherwise = response("Hi") | {"usage": {"input_tokens": 10, "output_tokens": 5, **cached}}
    async with ScriptedAPI().running() as collector:
        collector.otherwise = {}
        proxy = await serve(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
        await proxy.post(request(user("Hello")))
        await proxy.stop()

    sent = ExportTraceServiceRequest.FromString(collector.received[0].data)
    [span] = sent.resource_spans[0].scope_spans[0].spans
    found = {a.key: a.value.string_value or a.value.int_value for a in span.attributes}
    assert (span.name, span.kind) == ("chat claude-test", span.SPAN_KIND_CLIENT)
    wanted = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.cache_read.input_tokens": 900,
        "gen_ai.usage.cache_creation.input_tokens": 90,
        "server.address": "127.0.0.1",
    }
    assert {name: found[name] for name in wanted} == wanted


async def test_a_bad_deploy_shows_under_its_tag_and_a_client_makes_no_label(api, start_proxy):
    proxy = await start_proxy(mode="log", tag={"checkout": {}, "search": {}})
    api.otherwise = response("Four.")

    for number in range(6):
        broken = client_turn(f"toolu_{number}").reply("Never mind.")
        await proxy.post(broken, headers={"x-turnguard-tag": "checkout"})
        await proxy.post(request(user("Hello")), headers={"x-turnguard-tag": "search"})
        await proxy.post(request(user("Hello")), headers={"x-turnguard-tag": f"made-up-{number}"})
    await eventually(lambda: len(proxy.records) == 18)

    for tag, count in (("checkout", 6), ("search", 0), ("other", 0)):
        assert await proxy.metric("turnguard_broken_requests_total", tag=tag) == count
        assert await proxy.metric("turnguard_requests_total", tag=tag, kind="checked") == 6


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_alerts_fire_when_they_should():
    file = Path(__file__).parents[2] / "deploy" / "alerts.test.yml"

    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


async def test_a_dead_collector_costs_the_traffic_nothing(api, serve):
    api.otherwise = response("Four.")
    proxy = await serve(env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"})

    assert (await proxy.post(BROKEN)).status == 200
    assert await proxy.stop() == 0


async def test_only_an_incident_that_keeps_repeating_counts_as_stuck(proxy):
    for number in range(STUCK_AFTER + 2):
        await proxy.post(client_turn(f"toolu_other{number}").reply("Never mind."))
        await proxy.post(BROKEN)

    assert await proxy.metric("turnguard_stuck_requests_total", rule="tool-result-missing") == 2
