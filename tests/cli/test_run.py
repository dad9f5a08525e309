"""`turnguard run`, as a process, around real commands."""

import asyncio
import os
import pty
import resource
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import orjson
import pytest
from aiohttp import web

from tests import builders as b
from tests.harness import PATIENCE, TURNGUARD, json_lines
from tests.redaction.made_up import OPAQUE_TOKEN
from turnguard.base.errors import UserError
from turnguard.config.gateway import refuse_to_bypass_gateway
from turnguard.config.settings import load_settings
from turnguard.run.environment import pointed_at
from turnguard.run.tally import MAX_KEPT
from turnguard.testing.api import error

HEALTHY = b.client_turn().request
BROKEN = b.client_turn("toolu_1", "toolu_2").reply(b.result("toolu_1"))
DOUBTFUL = b.client_turn().reply(b.result(), "Be brief.")

POST = """
import json, os, sys, urllib.error, urllib.request
for body in json.loads(sys.argv[2]):
    url, data = os.environ["ANTHROPIC_BASE_URL"] + sys.argv[1], json.dumps(body).encode()
    try:
        with urllib.request.urlopen(url, data) as response:
            response.read()
            print(response.status)
    except urllib.error.HTTPError as error:
        print(error.code)
print("last words", file=sys.stderr, flush=True)
sys.stdout.flush()
os._exit(int(sys.argv[3]))
"""
ON_TWO_PATHS = """
for sys.argv[1] in ("/v1/messages", "/v1/chat/completions"):
    body = json.loads(sys.argv[2])"""
ASK_ONCE = """
import anthropic
reply = anthropic.Anthropic().messages.create(
    model="claude-test",
    max_tokens=99,
    messages=[{"role": "user", "content": "What do lamps cost?"}],
    tools=[{"type": "web_search_20250305", "name": "web_search"}],
)
print(reply.stop_reason)
"""
# Prints each signal that it gets. On SIGTERM it shows that the proxy is still there, and ends.
LISTEN = """
import os, signal, urllib.request
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
print(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/_turnguard/health").status)
"""
TAKE_TERMINAL = """
import fcntl, os, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def python(code, *arguments):
    return ("--", sys.executable, "-c", code, *map(str, arguments))


def posting(*bodies, path="/v1/messages", status=0):
    return python(POST, path, orjson.dumps(bodies).decode(), status)


def shell(script):
    return ("--", "sh", "-c", script)


@pytest.fixture
def run(api, cli):
    api.otherwise = b.response("Four.")

    async def run(*arguments, **options):
        return await asyncio.to_thread(cli, "run", "--upstream", api.url, *arguments, **options)

    return run


@pytest.fixture
async def start(api, data_dir):
    """Starts `run` around LISTEN in a session of its own, and waits until that is ready."""
    started = []

    async def start(*launcher, **options):
        flags = ("--upstream", api.url, "--data-dir", data_dir)
        process = await asyncio.create_subprocess_exec(
            *(*launcher, *TURNGUARD, "run", *flags, *python(LISTEN)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            **options,
        )
        started.append(process)
        assert await next_line(process) == "ready"
        return process

    yield start
    for process in started:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def next_line(process):
    return (await asyncio.wait_for(process.stdout.readline(), PATIENCE)).decode().strip()


async def terminated(process):
    process.terminate()
    stdout, _ = await asyncio.wait_for(process.communicate(), PATIENCE)
    return process.returncode, stdout.decode()


async def test_a_healthy_run_passes_even_with_an_http_proxy_set(run, api):
    # Had the client used it, the API would have seen a whole URL as the target.
    done = await run(*posting(HEALTHY), env={"HTTP_PROXY": api.url, "no_proxy": "example.com"})

    assert (done.returncode, done.stdout) == (0, "200\n")
    assert done.stderr == "last words\nturnguard: 1 checked request, nothing wrong.\n"
    assert [received.target for received in api.received] == ["/v1/messages"]


async def test_a_broken_turn_fails_the_run_in_log_mode_and_only_that_run(run, cli):
    done = await run(*posting(HEALTHY, BROKEN))

    assert (done.returncode, done.stdout) == (1, "200\n200\n")
    assert done.stderr.startswith("last words\n")
    assert "error tool-result-missing at messages" in done.stderr
    assert "1 of 2 checked requests broke a blocking rule" in done.stderr
    assert "tool-result-missing" in cli(*done.stderr.split()[-2:]).stdout
    assert (await run(*posting(HEALTHY))).returncode == 0


async def test_retries_are_one_incident_and_the_commands_failure_wins(run):
    done = await run("--mode", "block", *posting(*[BROKEN] * 5, status=7))

    assert (done.returncode, done.stdout) == (7, "400\n" * 5)
    assert done.stderr.count("tool-result-missing") == 1
    assert "5 times" in done.stderr


@pytest.mark.parametrize(
    ("flags", "body", "status", "rule"),
    [
        ((), DOUBTFUL, 0, "sibling-text"),
        (("--strict",), DOUBTFUL, 1, "sibling-text"),
        (("--rule", "tool-result-missing=log"), BROKEN, 0, "tool-result-missing"),
    ],
)
async def test_the_status_follows_what_block_mode_would_block(run, flags, body, status, rule):
    done = await run(*flags, *posting(body))

    assert done.returncode == status
    assert rule in done.stderr


async def test_a_flood_of_warnings_is_cut_short_and_hides_no_error(run):
    ids = [f"toolu_{number}" for number in range(MAX_KEPT + 5)]
    doubtful = [b.client_turn(id).reply(b.result(id), "Be brief.") for id in ids]

    done = await run("--log-format", "json", *posting(*doubtful, BROKEN))

    *exchanges, summary = json_lines(done.stderr.removeprefix("last words\n"))
    rules = [exchange["findings"][0]["rule"] for exchange in exchanges]
    assert rules == ["sibling-text"] * MAX_KEPT + ["tool-result-missing"]
    assert (summary["checked"], summary["would_block"], summary["left_out"]) == (len(ids) + 1, 1, 5)


async def test_a_request_that_is_still_open_when_the_command_dies_counts(run, api):
    async def never_end(request):
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()

    api.will_answer(never_end)
    leave_early = POST.replace("response.read()", "os._exit(0)")

    done = await run(*python(leave_early, "/v1/messages", orjson.dumps([BROKEN]).decode()))

    assert done.returncode == 1
    assert "tool-result-missing" in done.stderr


async def test_it_says_when_nothing_was_checked(run):
    done = await run(*posting(BROKEN, BROKEN, path="/model/claude-test/converse"))

    assert done.returncode == 0
    assert done.stderr.splitlines()[-2:] == [
        "Not checked: 2 model requests to /converse.",
        "turnguard: 2 requests came through, but none was checked.",
    ]


async def test_nothing_wrong_is_not_said_beside_a_request_that_was_not_checked(run):
    also = POST.replace("for body in json.loads(sys.argv[2]):", ON_TWO_PATHS)

    done = await run("--mode", "block", *python(also, "", orjson.dumps(HEALTHY).decode(), 0))

    assert done.stderr.splitlines()[1:] == [
        "Not checked: 1 model request to /chat/completions.",
        "turnguard: 1 checked request with no finding, but see what was not checked.",
    ]


async def test_a_cloud_that_goes_past_the_proxy_is_named(run):
    elsewhere = {"ANTHROPIC_VERTEX_BASE_URL": f"https://vertex.example/{OPAQUE_TOKEN}"}

    done = await run(*posting(HEALTHY), env=elsewhere)

    assert done.returncode == 0
    assert "any request to Vertex, which ANTHROPIC_VERTEX_BASE_URL points to" in done.stderr
    assert "nothing wrong" not in done.stderr
    assert OPAQUE_TOKEN not in done.stderr


@pytest.mark.parametrize(("prefix", "path"), [("", "/messages"), ("/v1", "/v1/messages")])
async def test_a_path_gains_or_loses_its_version_and_is_checked(run, api, prefix, path):
    flags = ("--upstream", api.url + prefix, "--mode", "block")

    done = await run(*flags, *posting(HEALTHY, BROKEN, path=path))

    assert (done.returncode, done.stdout) == (1, "200\n400\n")
    assert [received.target for received in api.received] == ["/v1/messages"]


async def test_a_batchs_findings_are_shown_and_fail_nothing(run):
    batch = {"requests": [{"custom_id": "second", "params": BROKEN}]}

    done = await run(*posting(batch, path="/v1/messages/batches"))

    assert done.returncode == 0
    assert "tool-result-missing at requests.0.params.messages" in done.stderr
    assert "1 checked request; none broke a blocking rule, but see above." in done.stderr


async def test_a_rejection_is_shown_at_its_place(run, api):
    api.will_answer(error(400, "messages.0.content: This is not allowed here."))

    done = await run(*posting(HEALTHY))

    assert "rejected at messages.0.content" in done.stderr
    assert "none broke a blocking rule; the API refused 1." in done.stderr


async def test_a_repair_is_shown_and_does_not_pass_for_a_success(run, api):
    text_first = b.client_turn().reply("Here:", b.result())
    api.will_answer(b.response("Four."), error(529, "Later.", "overloaded_error"))

    done = await run("--mode", "repair", *posting(text_first, text_first))

    assert (done.returncode, done.stdout) == (1, "200\n529\n")
    assert "safe edit at messages" in done.stderr
    assert "broke a blocking rule; turnguard repaired 2; the API refused 1." in done.stderr


def test_the_mock_needs_no_key_and_fails_a_loop_that_takes_a_pause_for_the_end(cli, tmp_path):
    flags = ("--mock", "--play", "pause-turn", "--junit", tmp_path / "junit.xml")
    gateway = {"ANTHROPIC_BASE_URL": "https://gateway.example"}

    done = cli("run", *flags, *python(ASK_ONCE), env=gateway)

    assert (done.returncode, done.stdout) == (1, "pause_turn\n")
    assert "pause-turn  broke" in done.stderr
    assert "the loop did not survive pause-turn." in done.stderr
    assert '<failure type="loop-broke"' in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize("flags", [("--mock", "--upstream", "http://localhost"), ("--seed", "0")])
def test_the_mocks_flags_are_not_ignored(cli, flags):
    done = cli("run", *flags, "--", "echo", "ran")

    assert (done.returncode, done.stdout) == (2, "")
    assert "--mock" in done.stderr


async def test_the_proxys_own_warnings_wait_for_the_summary(run):
    malformed = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", os.environ["ANTHROPIC_BASE_URL"].split(":")[2])) as s:
    s.sendall(b"GET / HTTP/1.1\\r\\nno colon\\r\\n\\r\\n")
    s.recv(100)
print("last words", file=sys.stderr)
"""
    done = await run(*python(malformed))

    assert done.stdout == ""
    assert done.stderr.startswith("last words\n")
    assert "library warning" in done.stderr


async def test_the_command_keeps_its_input_flags_and_open_files(run):
    reader, writer = os.pipe()
    os.write(writer, b"piped")
    os.close(writer)
    script = f'cat - /dev/fd/{reader}; echo " $@"'

    # With no `--` before the command.
    words = ("sh", "-c", script, "sh", "--help", "--", "--port")
    done = await run(*words, input="typed ", pass_fds=[reader])
    os.close(reader)

    assert (done.returncode, done.stdout) == (0, "typed piped --help -- --port\n")
    assert "no request came through" in done.stderr


async def test_the_command_has_the_limits_and_signals_that_it_would_have_had(api, data_dir):
    show = ("/bin/sh", "-c", "ulimit -n; grep -s '^Sig[IB]' /proc/self/status; true")
    prepared = ("sh", "-c", 'ulimit -Sn 200; trap "" HUP; exec "$@"', "sh")
    wrapper = (*TURNGUARD, "run", "--upstream", api.url, "--data-dir", data_dir, "--")
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] != 200

    alone = subprocess.check_output([*prepared, *show])

    assert subprocess.check_output([*prepared, *wrapper, *show]) == alone


async def test_only_a_flag_fixes_the_address(run, api, tmp_path):
    (config := tmp_path / "turnguard.toml").write_text(f"port = {api.url.split(':')[2]}")
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    show = shell("echo $ANTHROPIC_BASE_URL")

    free = await run("--config", config, *show, env={"TURNGUARD_HOST": "localhost"})
    fixed = await run("--port", port, *show)

    assert (free.returncode, free.stdout[:17]) == (0, "http://127.0.0.1:")
    assert fixed.stdout == f"http://127.0.0.1:{port}\n"


async def test_a_command_killed_by_a_signal_gives_128_more(run):
    assert (await run(*shell("kill -KILL $$"))).returncode == 128 + signal.SIGKILL


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        (None, "command not found"),
        (0o644, "it is not executable"),
        (0o755, "its interpreter was not found"),
    ],
)
async def test_a_command_that_cannot_start_gets_one_line(run, tmp_path, mode, reason):
    command = tmp_path / "agent"
    if mode:
        command.write_text(f"#!{tmp_path}/missing\n")
        command.chmod(mode)

    done = await run("--", command)

    assert (done.returncode, done.stderr) == (2, f"turnguard: cannot run {command}: {reason}\n")


async def test_signals_sent_to_us_are_passed_on(start):
    process = await start()

    for number in (signal.SIGHUP, signal.SIGINT):
        process.send_signal(number)
        assert await next_line(process) == number.name

    assert await terminated(process) == (0, "200\n")


async def test_ctrl_c_reaches_the_command_once_and_spares_the_proxy(start):
    keyboard, terminal = pty.openpty()
    process = await start(sys.executable, "-c", TAKE_TERMINAL, stdin=terminal)

    # Stopped, so that a copy from us could not merge with the terminal's own signal.
    process.send_signal(signal.SIGSTOP)
    os.write(keyboard, b"\x03")
    assert await next_line(process) == "SIGINT"
    process.send_signal(signal.SIGCONT)
    process.send_signal(signal.SIGHUP)
    assert await next_line(process) == "SIGHUP"

    assert await terminated(process) == (0, "200\n")
    os.close(keyboard)
    os.close(terminal)


def test_a_gateway_needs_an_explicit_upstream(cli, tmp_path):
    gateway = {"ANTHROPIC_BASE_URL": f"http://me:{OPAQUE_TOKEN}@127.0.0.1:9/{OPAQUE_TOKEN}"}

    done = cli("run", "--", "touch", tmp_path / "ran", env=gateway)

    assert done.returncode == 2
    assert "--upstream" in done.stderr
    assert OPAQUE_TOKEN not in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "url", ["", " ", "https://api.anthropic.com", "HTTPS://API.anthropic.com/"]
)
def test_the_official_api_is_no_gateway(monkeypatch, url):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)

    refuse_to_bypass_gateway(load_settings({}))


@pytest.mark.parametrize("url", ["https://api.anthropic.com.example", "gateway", "http://[bad"])
def test_anything_else_is_one_until_an_upstream_is_set(monkeypatch, url):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    with pytest.raises(UserError):
        refuse_to_bypass_gateway(load_settings({}))

    monkeypatch.setenv("TURNGUARD_UPSTREAM", "http://127.0.0.1:9")
    refuse_to_bypass_gateway(load_settings({}))


@pytest.mark.parametrize(
    ("given", "exempt"),
    [
        ({}, None),
        ({"all_proxy": "x"}, "127.0.0.1"),
        ({"HTTP_PROXY": "x", "NO_PROXY": "example.com"}, "example.com,127.0.0.1"),
        ({"HTTP_PROXY": "x", "no_proxy": "*"}, "*"),
    ],
)
def test_the_users_own_proxy_exemptions_are_kept(given, exempt):
    environment = pointed_at("http://0.0.0.0:1", "https://api.anthropic.com", given)

    assert environment["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:1"
    assert environment.get("no_proxy") == environment.get("NO_PROXY") == exempt


async def test_the_summary_says_how_a_cache_miss_was_paid(run, api):
    cached, lost = {"cache_creation_input_tokens": 5000}, {"input_tokens": 5100}
    first = b.opening(b.response("Four.", usage=cached), cache_control=b.CACHE)
    api.will_answer(first.response, b.response("Five.", usage=lost))

    done = await run(*posting(first.request, first.reply("Go on.", cache_control=None)))

    assert "Cache miss: 5,000 tokens paid uncached" in done.stderr
