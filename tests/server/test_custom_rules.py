"""A team's own rules: they work as the built-in ones do, and cannot break traffic."""

import asyncio
import signal
import textwrap
from pathlib import Path

import anthropic
import orjson
import psutil
import pytest

from tests.builders import client_turn, request, response, result, user
from tests.harness import DUMMY_KEY, eventually, json_lines
from tests.redaction.made_up import noise
from tests.sdk import needs_new_sdk
from turnguard.base.errors import UserError
from turnguard.config.settings import Settings
from turnguard.middleware import Guard
from turnguard.pipeline.custom.loading import load_custom_rules
from turnguard.pipeline.custom.pool import MAX_WORKERS
from turnguard.pipeline.custom.running import MAX_HANGS

EXAMPLE = Path(__file__).parents[2] / "examples" / "acme_rules.py"
HELLO = request(user("Hello"))
APPROVED = HELLO | {"model": "claude-sonnet-4-5"}
HEAD = "import os, re, sys, time\nfrom turnguard_rules import Problem, custom_rule\n"
WATCHES = 'if "watched" in body: yield Problem(("model",), "Seen.", "None.")'


@pytest.fixture
def rule_file(tmp_path):
    """Writes a file with a rule `team/NAME` for each function body."""

    def write(**bodies):
        rules = (
            f'@custom_rule("team/{name}", severity="error")\ndef {name}(body):\n'
            + textwrap.indent(body, "    ")
            for name, body in bodies.items()
        )
        (file := tmp_path / "team_rules.py").write_text(HEAD + "\n".join(rules))
        return file

    return write


@pytest.fixture(autouse=True)
def _upstream_answers(api):
    api.otherwise = response("Four.")


async def test_the_example_blocks_a_model_and_warns_of_a_long_result(api, start_proxy):
    tags = {"lab": {"rule": {"acme/model-allowlist": "off"}}}
    proxy = await start_proxy(rule_files=[EXAMPLE], tag=tags)
    long = client_turn().reply(result(content="lamp " * 30_000)) | {"model": APPROVED["model"]}
    on_bedrock = {"anthropic_version": "bedrock-2023-05-31", "messages": HELLO["messages"]}

    refused = await proxy.post(HELLO)
    assert "acme/model-allowlist at model: " in refused.json["error"]["message"]
    assert api.received == []
    assert (await proxy.post(HELLO, headers={"x-turnguard-tag": "lab"})).rules == []
    assert (await proxy.post(on_bedrock, "/model/anthropic.claude-sonnet-4-5/invoke")).rules == []
    warned = await proxy.post(long)
    [finding] = (await proxy.stored(warned))["findings"]
    assert (warned.status, finding["rule"]) == (200, "acme/result-size")
    assert (finding["path"], finding["subject"]) == ("messages.2.content.0", "stock")


async def test_an_item_of_a_batch_is_reported_and_stops_nothing(start_proxy):
    proxy = await start_proxy(rule_files=[EXAMPLE])
    batch = {"requests": [{"custom_id": "a", "params": body} for body in (APPROVED, HELLO)]}

    assert (await proxy.post(batch, "/v1/messages/batches")).status == 200

    [record] = await eventually(lambda: proxy.records)
    assert [finding["path"] for finding in record["findings"]] == ["requests.1.params.model"]


async def test_a_rule_runs_every_time_and_what_it_changes_nobody_sees(api, start_proxy, rule_file):
    file = rule_file(
        vandal='body["messages"][0].clear(); body["tools"][0].clear(); body.clear()',
        counter='os.environ["N"] = os.environ.get("N", "") + "i"\n'
        'hint = body["tools"][0]["name"] + body["messages"][0]["role"]\n'
        'yield Problem((), os.environ["N"], hint)',
    )
    proxy, body = await start_proxy(mode="log", rule_files=[file]), client_turn().request

    records = [await proxy.record(await proxy.post(body)) for _ in range(2)]

    said = [(f["message"], f["hint"]) for record in records for f in record["findings"]]
    assert said == [("i", "stockuser"), ("ii", "stockuser")]
    assert [sent.data for sent in api.received] == [orjson.dumps(body)] * 2


async def test_a_secret_that_a_rule_quotes_is_masked(start_proxy, rule_file):
    secret = noise(24)
    file = rule_file(
        quoter='words = body["messages"][0]["content"]\n'
        'yield Problem((words,), words, words.partition("=")[2])'
    )
    proxy = await start_proxy(rule_files=[file])

    answer = await proxy.post(request(user(f"DB_PASSWORD={secret}")))

    record = await proxy.stored(answer)
    assert "[redacted:" in record["findings"][0]["message"]
    assert secret not in repr([record, proxy.records])


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ('("messages", -1, "content", 9, "text")', "messages.0.content"),
        ('("messages", "role", None)', "messages"),
        ('("metadata", "user_id")', "metadata"),
        ('"model"', "model"),
        ('("response",)', "body"),
    ],
)
async def test_a_path_is_kept_as_far_as_the_body_has_it(start_proxy, rule_file, path, kept):
    file = rule_file(lost=f'yield Problem({path}, "Half \\ud800 \\0.", "x" * 5000)')
    proxy = await start_proxy(rule_files=[file])

    record = await proxy.stored(await proxy.post(HELLO))

    assert (record["action"], record["findings"][0]["path"]) == ("blocked", kept)


@pytest.mark.parametrize(
    "fault",
    [
        'yield Problem((), "Half done.", "None.")\nraise KeyError(body)',
        "sys.exit(1)",
        "os._exit(1)",
        "yield 7",
        'return Problem((), "Not yielded.", "None.")',
        "yield Problem(None, None, None)",
        "time.sleep(600)",
        "while True: pass",
        'while True: yield Problem((), str(time.time()), "None.")',
        're.match("(a+)+$", "a" * 80 + "b")',
        "sum(range(10**15))",
    ],
)
async def test_a_broken_rule_is_skipped_and_the_others_still_count(start_proxy, rule_file, fault):
    file = rule_file(watcher=WATCHES, broken=fault)
    proxy = await start_proxy(rule_files=[file], rule_timeout="300ms")

    answer = await proxy.post(HELLO)

    assert (answer.status, answer.rules) == (200, [])
    assert await proxy.metric("turnguard_rules_skipped_total", rule="team/broken") == 1

    async def is_still_watched():
        return (await proxy.post(HELLO | {"watched": True})).rules == ["team/watcher"]

    await eventually(is_still_watched)


async def test_a_rule_that_always_hangs_is_paused_and_leaves_no_process(serve, rule_file):
    proxy = await serve(
        *("--mode", "block", "--rule-timeout", "200ms"),
        *("--rule-file", rule_file(spinner="while True: pass")),
    )

    answers = await asyncio.gather(*(proxy.post(HELLO) for _ in range(10 * MAX_HANGS)))

    assert {answer.status for answer in answers} == {200}
    await eventually(lambda: any("paused" in e["reason"] for e in proxy.logged("rule_skipped")))
    assert (await proxy.health())["status"] == "degraded"
    children = psutil.Process(proxy.process.pid).children()
    assert len(children) <= MAX_WORKERS + 1
    assert await proxy.stop() == 0
    await eventually(lambda: not any(map(is_running, children)))


async def test_a_worker_that_cannot_be_interrupted_ends_after_a_killed_proxy(
    serve, rule_file, tmp_path
):
    began = tmp_path / "began"
    file = rule_file(stuck=f"open({str(began)!r}, 'w').close()\nsum(range(10**15))")
    proxy = await serve("--rule-file", file)
    children = psutil.Process(proxy.process.pid).children()

    await proxy.post(HELLO)
    await eventually(began.exists)
    await proxy.stop(signal.SIGKILL)

    await eventually(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "cannot read the rule file .*: No such file"),
        ("def (", "invalid syntax at bad.py:3"),
        ("import no_such_module", "ModuleNotFoundError at bad.py:3: No module named"),
        ("sys.exit(0)", "SystemExit at bad.py:3"),
        ("os._exit(0)", "it ended its process"),
        ("", "it has no function with @custom_rule"),
        ('a = custom_rule("sibling-text")(len)', "such as acme/model-allowlist"),
        ('a = custom_rule("a/b", "fatal")(len)', "must be error, warning or note"),
        ('a = custom_rule("a/b")(lambda: [])', "must take one argument"),
        ('a, b = map(custom_rule("a/b"), (len, len))', "two rules have the id a/b"),
    ],
)
def test_a_file_that_cannot_be_loaded_gives_one_line(tmp_path, source, words):
    if source is not None:
        (tmp_path / "bad.py").write_text(HEAD + source)

    with pytest.raises(UserError, match=words) as raised:
        load_custom_rules(Settings(rule_files=[tmp_path / "bad.py"]))

    assert "\n" not in str(raised.value)


def test_a_mistyped_id_names_the_nearest():
    settings = Settings(rule_files=[EXAMPLE], tag={"a": {"rule": "acme/result-sise=off"}})

    with pytest.raises(UserError, match="did you mean acme/result-size"):
        load_custom_rules(settings)


def test_only_commands_that_need_the_rules_load_them(cli, tmp_path):
    (tmp_path / "own.py").write_text(EXAMPLE.read_text())
    (config := tmp_path / "turnguard.toml").write_text('rule_files = ["own.py"]')

    assert "The budget and" in cli("rules", "acme/model-allowlist", "--config", config).stdout
    assert "acme/result-size" in cli("rules", "--rule-file", EXAMPLE).stdout
    (tmp_path / "own.py").write_text("def (")
    assert cli("rules", "--config", config).returncode == 2
    assert cli("log", "--rule", "acme/result-size", "--config", config).returncode == 0


def test_check_runs_them_and_claims_nothing_of_fields_that_a_file_lacks(cli, tmp_path):
    chat = client_turn().reply(result(content="lamp " * 30_000))["messages"]

    def found(saved):
        (file := tmp_path / "saved.json").write_bytes(orjson.dumps(saved))
        done = cli("check", "--json", "--rule-file", EXAMPLE, "--sarif", tmp_path / "out", file)
        return done.returncode, [f["rule"] for f in json_lines(done.stdout)[0]["findings"]]

    assert found(HELLO) == (1, ["acme/model-allowlist"])
    assert found(chat) == (0, ["acme/result-size"])


def test_check_does_not_pass_a_request_whose_rule_raised(cli, rule_file):
    file = rule_file(typo='body["modle"]')

    done = cli("check", "--rule-file", file, "-", input=orjson.dumps(HELLO).decode())

    said = "turnguard: the rule team/typo raised KeyError at team_rules.py:5\n"
    assert (done.returncode, done.stderr) == (2, said)


@needs_new_sdk
async def test_guard_runs_them(api):
    guard = Guard("block", rule_files=[EXAMPLE])
    client = anthropic.AsyncAnthropic(base_url=api.url, api_key=DUMMY_KEY, middleware=[guard])

    async with client:
        with pytest.raises(anthropic.BadRequestError, match="acme/model-allowlist"):
            await client.messages.create(**HELLO)

    assert api.received == []


async def test_the_api_accepting_what_a_team_forbids_leaves_blocking_safe(start_proxy, cli):
    proxy = await start_proxy(mode="log", rule_files=[EXAMPLE])

    record = await proxy.stored(await proxy.post(HELLO))

    assert (record["would_block"], record["verdict"]) == (True, None)
    assert orjson.loads(cli("report", "--json").stdout)["safe_to_block"] is True
