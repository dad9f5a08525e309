"""Which paths are checked, on gateways and cloud platforms."""

import orjson
import pytest

from tests import builders as b
from tests.clients import turns
from tests.clients.outcomes import healthy, outcomes
from tests.clients.python_sdk import Async

BROKEN = b.client_turn("toolu_1", "toolu_2").reply(b.result("toolu_1"))
VERTEX = "/v1/projects/p/locations/l/publishers/anthropic/models/claude-test"
PREFIXES = [
    pytest.param("/anthropic", "", id="on the client"),
    pytest.param("", "/anthropic", id="on the upstream"),
    pytest.param("/anthropic", "/v1/account/gateway", id="on both"),
]


@pytest.mark.parametrize(("on_client", "on_upstream"), PREFIXES)
async def test_a_prefixed_path_is_checked_and_kept(api, start_proxy, on_client, on_upstream):
    proxy = await start_proxy(upstream=api.url + on_upstream)
    api.will_answer(*turns.mixed())
    sdk = Async(proxy.url + on_client)

    async with sdk.client:
        await sdk.run_tools()
    await proxy.post(BROKEN, f"{on_client}/v1/messages")

    assert await outcomes(proxy) == [*healthy(2), (400, "none", ["tool-result-missing"])]
    paths = [received.target.partition("?")[0] for received in api.received]
    assert paths == [f"{on_upstream}{on_client}/v1/messages"] * 2


@pytest.mark.parametrize(
    "path",
    [
        "/model/anthropic.claude-test-v1:0/invoke",
        "/model/anthropic.claude-test-v1:0/invoke-with-response-stream",
        f"{VERTEX}:rawPredict",
        f"{VERTEX}:streamRawPredict",
    ],
)
async def test_bedrock_and_vertex_forms_are_relayed_unchecked(api, proxy, path):
    api.will_answer(b.response("Four."))
    body = orjson.dumps({"anthropic_version": "made-up", "messages": BROKEN["messages"]})

    answer = await proxy.post(body, path)

    assert "x-turnguard-action" not in answer.headers
    assert [(r.target, r.data) for r in api.received] == [(path, body)]
    assert await outcomes(proxy) == [(200, None, [])]
