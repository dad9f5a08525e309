"""A secret as a JSON key, a tool's name or a call's id gets out through nothing that reports it."""

import logging

import anthropic
import orjson
import pytest

from tests.builders import assistant, call, request, result, tool, user
from tests.redaction.made_up import SECRETS
from tests.sdk import IS_OLD, httpx
from tests.testing.loops import client_of
from tests.testing.test_plugin import run  # noqa: F401 - a fixture
from turnguard.testing.background import in_background
from turnguard.testing.mock.server import MockAPI

pytestmark = pytest.mark.parametrize("secret", ["velvet" + "Otter41", SECRETS["github-token"]])


def broken_requests(secret):
    history = user("Hi"), assistant(call()), user(result(content=f"DB_PASSWORD={secret}"))
    schema = {"type": "object", "properties": {secret: {"type": "lamp"}}}
    return [
        request(*history, assistant(call(secret)), user("Never mind.")),
        request(*history, assistant("Read."), user(result(secret))),
        request(*history, tools=[tool(secret), tool(secret)]),
        request(*history, tools=[tool(input_schema=schema)]),
    ]


def errors_from(client, secret):
    errors = []
    for body in broken_requests(secret):
        with pytest.raises(anthropic.BadRequestError, match=r"\[redacted:") as raised:
            client.messages.create(**body)
        errors.append(str(raised.value))
    return errors


@pytest.mark.parametrize("command", [["check"], ["check", "--json"], ["fix", "--diff", "--unsafe"]])
def test_a_command(cli, tmp_path, command, secret):
    file = tmp_path / "requests.jsonl"
    file.write_bytes(b"\n".join(map(orjson.dumps, broken_requests(secret))))

    done = cli(*command, str(file))

    shown = done.stdout + done.stderr
    assert (secret in shown, "[redacted:" in shown) == (False, True)


async def test_the_proxys_refusal(proxy, secret):
    answers = [await proxy.post(body) for body in broken_requests(secret)]

    assert [(a.status, secret.encode() in a.data) for a in answers] == [(400, False)] * 4


def test_the_mock(secret):
    with in_background(MockAPI()) as mock:
        assert secret not in str(errors_from(client_of(mock), secret))


@pytest.mark.skipif(IS_OLD, reason="Guard needs a newer SDK")
def test_guard(api, caplog, secret):
    from turnguard.middleware import Guard

    records = []
    client = client_of(api, middleware=[Guard("block", on_record=records.append)])

    with caplog.at_level(logging.INFO, "turnguard"):
        errors = errors_from(client, secret)

    logged = [vars(record) for record in caplog.records if record.name == "turnguard"]
    assert (len(records), len(logged) >= 4) == (4, True)
    assert secret not in str([errors, logged, records])


@pytest.mark.slow
def test_the_pytest_plugin(run, tmp_path, secret):  # noqa: F811
    (tmp_path / "requests.json").write_bytes(orjson.dumps(broken_requests(secret)))
    test = f"""
import json, pathlib, anthropic
import {httpx.__name__} as httpx

def test_broken():
    http = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=dict())))
    client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1", http_client=http)
    for body in json.loads(pathlib.Path("requests.json").read_text()):
        client.messages.create(**body)
"""

    printed, _ = run("--turnguard", test=test)

    assert (secret in printed, "[redacted:" in printed) == (False, True)
