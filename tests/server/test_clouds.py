"""Bedrock, Vertex and Foundry, through their real clients."""

import asyncio
import base64
import gzip
import re

import anthropic
import boto3
import orjson
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import get_session

from tests import builders as b
from tests.sdk import needs_new_sdk
from tests.shared_data import shared_path
from tests.wire import bedrock_frame, bedrock_frames, streamed
from turnguard.base.errors import UserError
from turnguard.store.filter import Filter
from turnguard_rules.wire.bedrock import CONTENT_TYPE

TURN = b.mixed_turn()
BROKEN = TURN.reply(tools=TURN.request["tools"][:1])
MODEL = "us.anthropic.claude-test-v1:0"
INVOKE = "/model/us.anthropic.claude-test-v1%3A0/invoke"
REGION = "eu-west-3"
CLIENT_KEYS = {"aws_access_key": "client-id", "aws_secret_key": "client-secret"}
OWN_KEYS = Credentials("proxy-id", "proxy-secret", "proxy-token")


@pytest.fixture(autouse=True)
def _made_up_aws(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", OWN_KEYS.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", OWN_KEYS.secret_key)
    monkeypatch.setenv("AWS_SESSION_TOKEN", OWN_KEYS.token)
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)


CLIENTS = {
    "bedrock": lambda url: anthropic.AsyncAnthropicBedrock(
        base_url=url, aws_region=REGION, **CLIENT_KEYS
    ),
    "vertex": lambda url: anthropic.AsyncAnthropicVertex(
        base_url=f"{url}/v1", region="us-east5", project_id="lamps", access_token="made-up"
    ),
    "foundry": lambda url: anthropic.AsyncAnthropicFoundry(
        base_url=f"{url}/anthropic", api_key="made-up"
    ),
}


def invoked(body):
    return {"anthropic_version": "bedrock-2023-05-31"} | {k: body[k] for k in body if k != "model"}


@pytest.mark.parametrize(
    "platform",
    [pytest.param(name, marks=needs_new_sdk if name == "foundry" else ()) for name in CLIENTS],
)
async def test_a_broken_turn_is_blocked_once_with_the_clients_usual_error(api, proxy, platform):
    api.will_answer(TURN.response)
    async with CLIENTS[platform](proxy.url) as client:
        await client.messages.create(**TURN.request | {"model": MODEL})
        with pytest.raises(anthropic.BadRequestError, match="turnguard: tools-changed at tools"):
            await client.messages.create(**BROKEN | {"model": MODEL})
    await proxy.stop()

    assert [(r["link"], r["model"]) for r in proxy.records] == [("first", MODEL), ("exact", MODEL)]


@pytest.mark.slow
async def test_boto3_raises_its_validation_error_and_does_not_retry(api, proxy):
    client = boto3.Session().client("bedrock-runtime", REGION, endpoint_url=proxy.url)
    body = orjson.dumps(invoked(TURN.reply("Never mind.")))

    with pytest.raises(client.exceptions.ValidationException, match="turnguard: tool-result-miss"):
        await asyncio.to_thread(client.invoke_model_with_response_stream, modelId=MODEL, body=body)

    await proxy.stop()
    assert (len(proxy.records), api.received) == (1, [])


async def test_a_binary_stream_passes_unchanged_and_links_however_it_is_cut(api, proxy):
    data = bedrock_frames(b.events(TURN.response))
    pieces = (data[at : at + 97] for at in range(0, len(data), 97))
    api.will_answer(streamed(*pieces, headers={"content-type": CONTENT_TYPE}))

    first = await proxy.post(invoked(TURN.request), f"{INVOKE}-with-response-stream")

    assert first.data == data
    assert (await proxy.post(invoked(BROKEN), INVOKE)).rules == ["tools-changed"]


@pytest.mark.parametrize(
    ("tail", "field", "words"),
    [
        (
            bedrock_frame({"message": "Slow down."}, message="exception", exception="t"),
            "api_error",
            "Slow",
        ),
        (b"\0\0\0\x20" + bytes(40), "failure", "framing is damaged"),
    ],
    ids=["an exception", "damage"],
)
async def test_a_binary_stream_that_goes_wrong_is_relayed_and_said(api, proxy, tail, field, words):
    data = bedrock_frames(list(b.events(TURN.response))[:2]) + tail
    api.will_answer(streamed(data, headers={"content-type": CONTENT_TYPE}))

    answer = await proxy.post(invoked(TURN.request), f"{INVOKE}-with-response-stream")

    assert answer.data == data
    assert words in (await proxy.record(answer))[field]


@pytest.mark.slow
async def test_every_cloud_recording_passes_unchanged_and_links(api, start_proxy):
    proxy, follow_ups = await start_proxy(), []
    lines = gzip.decompress(shared_path("traffic/clouds/recordings.jsonl.gz").read_bytes())
    for number, line in enumerate(lines.splitlines()):
        for exchange in orjson.loads(line)["exchanges"]:
            sent, got = exchange["request"], exchange["response"]
            data, kind = orjson.dumps(got.get("body")), "application/json"
            if "sse" in got:
                data, kind = got["sse"].encode(), "text/event-stream"
            if "eventstream" in got:
                data, kind = base64.b64decode(got["eventstream"]), CONTENT_TYPE
            api.will_answer(web.Response(body=data, content_type=kind))
            answer = await proxy.post(sent["body"], sent["path"], key=f"key-{number}")
            assert (answer.action, answer.data) == ("forwarded", data)
            assert api.received[-1].data == orjson.dumps(sent["body"])
            if "tool_result" in repr(sent["body"]["messages"][-1]):
                follow_ups.append(answer.id)
    await proxy.stop()

    assert all(record["stop_reason"] for record in proxy.records)
    assert {record["link"] for record in proxy.records if record["id"] in follow_ups} == {"exact"}


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("/model/amazon.nova-pro-v1%3A0/invoke", "/invoke"),
        ("/model/arn%3Aaws%3Abedrock%3A%3A%3Aapplication-inference-profile%2Fa/invoke", "/invoke"),
        ("/model/us.anthropic.claude-test/converse", "/converse"),
        ("/v1/projects/p/locations/l/publishers/mistralai/models/m:rawPredict", ":rawPredict"),
        ("/v1/chat/completions", "/chat/completions"),
    ],
)
async def test_another_api_is_relayed_unchecked_and_counted(api, proxy, path, label):
    api.will_answer({})

    answer = await proxy.post(TURN.reply("Never mind."), path)

    assert (answer.status, "x-turnguard-action" in answer.headers) == (200, False)
    assert await proxy.metric("turnguard_unchecked_total", path=label) == 1
    await proxy.stop()
    assert [record["link"] for record in proxy.reader.every(Filter())] == [None]


async def test_block_mode_logs_the_first_unchecked_request_of_each_path(api, serve):
    proxy, api.otherwise = await serve("--mode", "block"), {}
    for path in ("/model/a/converse", "/model/b/converse-stream", "/v1/chat/completions"):
        await proxy.post({}, path)
    await proxy.stop()

    assert [e["path"] for e in proxy.logged("not_checked")] == ["/converse", "/chat/completions"]


async def test_a_batchs_items_are_checked_and_it_is_never_blocked(api, proxy):
    api.will_answer({"id": "msgbatch_1"})
    bodies = {"fine": TURN.reply(), "lost": b.client_turn().reply("Never mind.")}
    batch = {"requests": [{"custom_id": id, "params": body} for id, body in bodies.items()]}

    answer = await proxy.post(batch, "/v1/messages/batches")

    await proxy.stop()
    [record] = proxy.reader.every(Filter())
    [finding] = record["findings"]
    assert (answer.status, record["would_block"], record["verdict"]) == (200, False, None)
    assert finding["path"] == "requests.1.params.messages.1.content.0"
    assert finding["message"].startswith("In item lost: ")


async def verifying(request):
    """Answers as AWS does, if the signature is one that OWN_KEYS make for this very request."""
    given = request.headers["authorization"]
    names = re.search(r"SignedHeaders=([^,]+)", given)[1].split(";")
    url = f"http://{request.host}{request.raw_path}"
    again = AWSRequest("POST", url, {n: request.headers[n] for n in names}, await request.read())
    again.context["timestamp"] = request.headers["x-amz-date"]
    auth = SigV4Auth(OWN_KEYS, "bedrock", REGION)
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    if "host" in names and given.endswith(f"Signature={signature}"):
        return TURN.response
    return web.json_response({"message": "The request signature does not match."}, status=403)


async def test_a_request_is_signed_anew_for_the_upstream(api, start_proxy):
    proxy, api.otherwise = await start_proxy(sign_aws=True), verifying

    async with CLIENTS["bedrock"](proxy.url) as client:
        message = await client.messages.create(**TURN.request | {"model": MODEL})

    assert message.id == TURN.response["id"]
    assert api.received[0].headers["x-amz-security-token"] == OWN_KEYS.token


async def test_without_signing_the_403_is_explained(api, proxy):
    api.otherwise = verifying

    async with CLIENTS["bedrock"](proxy.url) as client:
        with pytest.raises(anthropic.PermissionDeniedError, match="signature does not match"):
            await client.messages.create(**TURN.request | {"model": MODEL})

    await proxy.stop()
    assert "--sign-aws" in proxy.records[0]["failure"]


async def test_a_bearer_token_passes_a_signing_proxy(api, start_proxy, http):
    proxy, api.otherwise = await start_proxy(sign_aws=True), TURN.response

    await http.post(proxy.url + INVOKE, json={}, headers={"authorization": "Bearer made-up"})

    assert api.received[0].headers["authorization"] == "Bearer made-up"


@pytest.mark.parametrize(
    "headers", [{"origin": "https://example.com"}, {"sec-fetch-site": "none"}, {"host": "a.test"}]
)
async def test_a_signing_proxy_refuses_web_pages(api, start_proxy, http, headers):
    proxy = await start_proxy(sign_aws=True)

    answer = await http.post(proxy.url + INVOKE, json=invoked(TURN.request), headers=headers)

    assert (answer.status, api.received) == (403, [])


async def test_a_signing_proxy_starts_only_on_loopback(start_proxy):
    with pytest.raises(UserError, match="only on loopback"):
        await start_proxy(sign_aws=True, host="0.0.0.0")


COUNT = INVOKE.replace("/invoke", "/count-tokens")
WITH_A_SECRET = orjson.dumps(invoked(b.request(b.user("DB_PASSWORD=" + "hunter" + "2"))))


needs_count_tokens = pytest.mark.skipif(
    "CountTokens" not in get_session().get_service_model("bedrock-runtime").operation_names,
    reason="needs a botocore that can count tokens",
)


async def count_tokens(proxy, request):
    client = boto3.Session().client("bedrock-runtime", REGION, endpoint_url=proxy.url)
    counted = {"invokeModel": {"body": request}}
    return await asyncio.to_thread(client.count_tokens, modelId=MODEL, input=counted)


@needs_count_tokens
async def test_a_secret_in_an_encoded_token_count_is_blocked(api, start_proxy):
    proxy = await start_proxy(rule="secret-in-request=block")
    api.will_answer(web.json_response({"inputTokens": 9}))

    with pytest.raises(Exception, match=r"ValidationException.*secret-in-request at messages\.0"):
        await count_tokens(proxy, WITH_A_SECRET)
    counted = await count_tokens(proxy, orjson.dumps(invoked(TURN.request)))

    assert (counted["inputTokens"], len(api.received)) == (9, 1)


@needs_count_tokens
async def test_a_secret_in_an_encoded_token_count_is_masked_upstream(api, start_proxy):
    proxy = await start_proxy(redact_upstream=True)
    api.will_answer(web.json_response({"inputTokens": 9}))

    await count_tokens(proxy, WITH_A_SECRET)

    sent = base64.b64decode(api.received[0].body["input"]["invokeModel"]["body"])
    assert re.sub(rb"\[redacted:secret:\w+]", b"hunter2", sent) == WITH_A_SECRET != sent


@pytest.mark.parametrize("fields", ['"body": "not base64!"', '"body": "e30=", "body": "e30="'])
async def test_an_encoded_token_count_that_cannot_be_searched_is_refused(api, start_proxy, fields):
    proxy = await start_proxy(redact_upstream=True)

    answer = await proxy.post(b'{"input": {"invokeModel": {%b}}}' % fields.encode(), COUNT)

    assert (answer.status, api.received) == (400, [])
