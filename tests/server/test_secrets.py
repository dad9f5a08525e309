import gzip
import stat
import threading

import orjson
import pytest
from aiohttp import web

from tests.builders import (
    STOCK,
    assistant,
    call,
    client_turn,
    request,
    response,
    result,
    thinking,
    tool,
    user,
)
from tests.harness import json_lines
from tests.redaction.made_up import OPAQUE_TOKEN, SECRETS, anthropic_key, noise
from tests.redaction.outputs import outputs
from tests.stored import everything_stored
from tests.wire import raw_request
from turnguard.redaction import Redactor
from turnguard.testing.api import error

KEY = anthropic_key("leak")
SHAPELESS_KEY = noise(40, seed="credential")


def leaks(text, *secrets):
    """Any part long enough to matter."""
    parts = (
        secret[at : at + 16]
        for secret in secrets
        for at in range(len(secret) // 2, len(secret) - 15)
    )
    return [part for part in parts if part in text]


async def test_no_secret_reaches_the_log_the_store_or_a_command(api, serve, cli, data_dir):
    proxy = await serve()
    everywhere = request(
        user(f"Use {KEY}", {"type": "novel", KEY: {"deep": [f"a\n{KEY}"]}}),
        assistant(call(KEY, KEY, input={"password": OPAQUE_TOKEN})),
        user(result("toolu_2", "\n".join([SHAPELESS_KEY, *SECRETS.values()]))),
        system=KEY,
        model=KEY,
        container=KEY,
        tools=[tool(KEY, description=KEY, type=KEY), tool(KEY)],
        mcp_servers=[{"name": "m", "authorization_token": OPAQUE_TOKEN}],
        stream=True,
    )
    split_over_deltas = response(
        thinking(KEY), KEY, call(KEY, KEY, input={"k": KEY}), container=KEY
    )
    api.will_answer(
        split_over_deltas,
        error(401, f"invalid key {SHAPELESS_KEY}"),
        web.Response(status=502, text=f"<p>{KEY}</p>", headers={"set-cookie": f"s={OPAQUE_TOKEN}"}),
        web.Response(status=400),
    )
    headers = {
        "cookie": f"s={OPAQUE_TOKEN}",
        "user-agent": KEY,
        "anthropic-beta": KEY,
        "x-own": OPAQUE_TOKEN,
    }
    bodies = [everywhere] * 3 + [b'{"cut": "%s' % KEY.encode()]
    answers = [
        await proxy.post(b, f"/v1/messages?key={OPAQUE_TOKEN}", SHAPELESS_KEY, headers)
        for b in bodies
    ]
    await raw_request(proxy.url, b"GET / HTTP/1.1\r\nx-api-key : " + KEY.encode())
    modes = {stat.S_IMODE(path.stat().st_mode) for path in data_dir.iterdir()}
    await proxy.stop()

    shown = [cli("show", a.id, *flags).stdout for a in answers[:3] for flags in ([], ["--json"])]
    shown += [cli(*command).stdout for command in (["log"], ["report"], ["export", answers[0].id])]
    kept = [repr(proxy.events), proxy.stderr, everything_stored(data_dir), *shown]
    assert all(shown)
    assert leaks("\n".join(kept), KEY, SHAPELESS_KEY, OPAQUE_TOKEN, *SECRETS.values()) == []
    assert (modes, stat.S_IMODE(data_dir.stat().st_mode)) == ({0o600}, 0o700)
    assert (api.received[0].body, api.received[0].headers["x-api-key"]) == (
        everywhere,
        SHAPELESS_KEY,
    )
    assert len(json_lines(cli("log", "--json").stdout)) == 4


async def test_a_block_does_not_quote_a_secret(proxy):
    answer = await proxy.post(request(user("Hi"), assistant(call(KEY))))

    assert (answer.action, leaks(answer.data.decode(), KEY)) == ("blocked", [])


async def test_the_users_own_patterns_and_allowlist_apply(api, start_proxy):
    proxy = await start_proxy(secret_patterns=[r"ACME-\d{6}"], secret_allowlist=["ACME-000000"])
    api.will_answer(response("Noted."))

    answer = await proxy.post(request(user("ACME-123456 and ACME-000000")))

    await proxy.stored(answer)
    stored = proxy.reader.bodies(answer.id)["request"]["body"]["messages"][0]["content"]
    assert stored.startswith("[redacted:custom:")
    assert (stored.endswith(" and ACME-000000"), answer.rules) == (True, ["secret-in-request"])


def on_every_path(body):
    batch = {"requests": [{"custom_id": "a", "params": body}]}
    return {"/v1/messages": body, "/v1/messages/count_tokens": body, "/v1/messages/batches": batch}


@pytest.mark.parametrize(
    "body",
    [
        request(user("Hi"), system=KEY),
        request(user(KEY), assistant("Noted."), user("Hi")),
        request(user("Hi"), assistant(KEY), user("Hi")),
    ],
    ids=["system", "old user turn", "assistant"],
)
async def test_blocking_secrets_covers_the_whole_request_on_every_path(api, start_proxy, body):
    proxy = await start_proxy(mode="log", rule="secret-in-request=block")

    for path, sent in on_every_path(body).items():
        answer = await proxy.post(sent, path)
        assert (answer.status, answer.rules) == (400, ["secret-in-request"])
        assert (await proxy.stored(answer))["action"] == "blocked"
    assert api.received == []


async def test_masking_changes_only_the_clients_own_text_and_always_alike(api, start_proxy):
    def body(secret):
        messages = user(secret), assistant(call(input={"key": KEY})), user(result(content=secret))
        return request(*messages, system=secret, mcp_servers=[{"authorization_token": KEY}])

    api.otherwise = response("Noted.")
    for path, sent in on_every_path(body(KEY)).items():
        proxy = await start_proxy(redact_upstream=True)
        await proxy.post(gzip.compress(orjson.dumps(sent)), path, KEY, {"content-encoding": "gzip"})

    mask = api.received[0].body["system"]
    assert mask.startswith("[redacted:")
    assert {seen.target: seen.body for seen in api.received} == on_every_path(body(mask))
    assert {seen.headers["x-api-key"] for seen in api.received} == {KEY}


async def test_masking_leaves_a_clean_request_byte_for_byte_and_still_links(api, start_proxy):
    proxy, turn = await start_proxy(redact_upstream=True), client_turn()
    clean = b" " + orjson.dumps(turn.request, option=orjson.OPT_INDENT_2)
    api.will_answer(turn.response, response("Noted."))

    await proxy.post(clean)
    answer = await proxy.post(turn.reply(result(content=KEY), tools=[STOCK]))

    assert api.received[0].data == clean
    assert (await proxy.record(answer))["link"] == "exact"


@pytest.mark.parametrize(
    "settings", [{"redact_upstream": True}, {"rule": "secret-in-request=block"}]
)
async def test_a_body_that_cannot_be_searched_is_refused(api, start_proxy, settings):
    proxy = await start_proxy(mode="log", **settings)

    for path in on_every_path({}):
        answer = await proxy.post(b'{"system": "\\ud83d %s"}' % KEY.encode(), path)
        assert (answer.status, answer.action) == (400, "blocked")
    assert api.received == []


async def test_a_search_for_secrets_that_fails_sends_nothing(api, start_proxy, monkeypatch):
    proxy = await start_proxy(mode="log", rule="secret-in-request=block")
    monkeypatch.setattr(Redactor, "find", lambda *_: 1 / 0)

    for path, sent in on_every_path(request(user(KEY))).items():
        assert (await proxy.post(sent, path)).status == 503
    assert api.received == []


@pytest.mark.parametrize(
    "settings", [{"redact_upstream": True}, {"rule": "secret-in-request=block"}]
)
@pytest.mark.parametrize(
    "body",
    [
        orjson.dumps(request(user(KEY))).decode(),
        {"messages": KEY},
        {"messages": [KEY]},
        request(user(result(content={"id": KEY, "password": OPAQUE_TOKEN}))),
    ],
    ids=["encoded twice", "a string", "strings", "an object as a result"],
)
async def test_no_shape_of_body_lets_a_secret_leave(api, start_proxy, settings, body):
    proxy = await start_proxy(mode="log", **settings)

    for path in ("/v1/messages", "/v1/messages/count_tokens"):
        await proxy.post(body, path)

    assert leaks(repr([seen.data for seen in api.received]), KEY, OPAQUE_TOKEN) == []


@pytest.mark.parametrize(
    "content",
    [
        [{"name": "DB_PASSWORD", "value": OPAQUE_TOKEN}],
        ["mysql", "--password", OPAQUE_TOKEN],
        ["mongosh", "-u", "root", "-p", OPAQUE_TOKEN],
        {KEY: {"password": OPAQUE_TOKEN}},
    ],
)
async def test_the_upstream_and_the_record_get_the_same_masks(api, start_proxy, content):
    proxy, turn = await start_proxy(mode="log", redact_upstream=True), client_turn()
    api.will_answer(response("Noted."))

    answer = await proxy.post(turn.reply(result(content=content)))

    await proxy.stored(answer)
    assert leaks(api.received[0].data.decode(), KEY, OPAQUE_TOKEN) == []
    assert api.received[0].body == proxy.reader.bodies(answer.id)["request"]["body"]


@pytest.mark.parametrize(
    "settings", [{"redact_upstream": True}, {"rule": "secret-in-request=block"}]
)
async def test_a_repeated_key_hides_nothing_and_is_harmless_alone(api, start_proxy, settings):
    proxy = await start_proxy(mode="log", **settings)
    api.will_answer(response("Noted."))
    rest = orjson.dumps(request(user("Hi"), system="Be brief."))[1:]

    hiding = await proxy.post(b'{"system":"%s",' % KEY.encode() + rest)
    harmless = await proxy.post(b'{"system":"Be long.",' + rest)

    assert (hiding.action, harmless.action, len(api.received)) == ("blocked", "forwarded", 1)


async def test_the_finding_names_the_variable_and_the_call(api, proxy):
    api.will_answer(response("Noted."))
    output = f"DEBUG=1\nDB_PASSWORD={OPAQUE_TOKEN}\nANTHROPIC_API_KEY={KEY}\n"

    answer = await proxy.post(client_turn().reply(result(content=output)))

    assert [finding["message"] for finding in (await proxy.record(answer))["findings"]] == [
        "The result of stock (toolu_1) holds a secret "
        "(named-secret in DB_PASSWORD, anthropic-key in ANTHROPIC_API_KEY)."
    ]


CERTAIN = ["grep --color", "wp-config.php", "var_dump", "A Kubernetes Secret, a URL", ".pgpass"]
CERTAIN += ["docker login, piped", "sqlcmd"]
POSSIBLE = ["gh secret set", "az keyvault secret show", "Terraform state, an output", "psql"]
POSSIBLE += ["Markdown, bold", "A sentence", "Russian"]


@pytest.mark.parametrize("name", CERTAIN + POSSIBLE)
async def test_a_tools_output_is_stored_masked_and_reported_if_certain(api, proxy, name):
    output = next(output for output in outputs() if output.name == name)
    api.will_answer(response("Noted."))

    answer = await proxy.post(client_turn().reply(result(content=output.text)))

    await proxy.stored(answer)
    stored = proxy.reader.bodies(answer.id)["request"]["body"]["messages"][-1]["content"][0]
    assert answer.rules == (["secret-in-request"] if name in CERTAIN else [])
    assert "[redacted:" in stored["content"]
    assert not output.leaks_in(stored["content"])


async def test_healthy_output_is_not_blocked(api, start_proxy):
    proxy = await start_proxy(rule="secret-in-request=block")
    api.will_answer(response("Noted."))
    output = """--- PASS: TestSha256 (0.00s)
    "generate-password": "^1.7.1",
    arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-Ab3dE9
    """

    answer = await proxy.post(client_turn().reply(result(content=output)))

    assert (answer.status, answer.rules) == (200, [])


@pytest.mark.parametrize(("text", "on_the_loop"), [("words ", True), ("token=", False)])
async def test_a_turn_that_is_slow_to_search_leaves_the_event_loop(
    api, proxy, monkeypatch, text, on_the_loop
):
    find, threads = Redactor.find, []

    def watched(self, value):
        threads.append(threading.current_thread())
        return find(self, value)

    monkeypatch.setattr(Redactor, "find", watched)
    api.will_answer(response("Hello"))

    await proxy.post(request(user(text * 2000)))

    assert [thread is threading.current_thread() for thread in threads] == [on_the_loop]
