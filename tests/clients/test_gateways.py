"""Which paths are checked, on gateways."""

import pytest

from tests import builders as b
from tests.clients import turns
from tests.clients.outcomes import healthy, outcomes
from tests.clients.python_sdk import Async
from tests.sdk import needs_new_sdk
from turnguard.testing.api import error

BROKEN = b.client_turn("toolu_1", "toolu_2").reply(b.result("toolu_1"))
PREFIXES = [
    pytest.param("/anthropic", "", id="on the client"),
    pytest.param("", "/anthropic", id="on the upstream"),
    pytest.param("/anthropic", "/v1/account/gateway", id="on both"),
]


@pytest.mark.parametrize(("on_client", "on_upstream"), PREFIXES)
@needs_new_sdk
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
    ("on_upstream", "path", "advice"),
    [("", "/messages", "lacks /v1"), ("/v1", "/v1/messages", "both hold /v1")],
)
async def test_the_record_explains_a_404_for_the_version_in_the_path(
    api, start_proxy, on_upstream, path, advice
):
    proxy = await start_proxy(upstream=api.url + on_upstream)
    api.will_answer(error(404, "Not found", "not_found_error"))

    await proxy.post(b.client_turn().request, path)

    await proxy.stop()
    assert advice in proxy.records[0]["failure"]
