"""The Compose file's own commands and balancer, as plain processes. No image is built."""

import asyncio
import os
import shutil
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import orjson
import pytest

from tests.builders import events, mixed_turn, request, response, sse, user
from tests.harness import TURNGUARD, Client, eventually
from tests.postgres import free_port
from tests.wire import streamed

ROOT = Path(__file__).parents[2]


def services(*flags, **variables):
    command = (
        [shutil.which("docker-compose")]
        if shutil.which("docker-compose")
        else ["docker", "compose"]
    )
    if (
        not shutil.which(command[0])
        or subprocess.run([*command, "version"], capture_output=True).returncode
    ):
        pytest.skip("Docker Compose is not installed")
    command += ["--env-file", os.devnull, *flags, "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", "/"), **variables}
    return orjson.loads(subprocess.check_output(command, cwd=ROOT, env=env))["services"]


def test_every_service_has_a_health_check_stays_on_loopback_and_has_no_default_secret():
    everything = services("--profile", "staging")

    assert set(services()) == {"proxy", "viewer"}
    for service in everything.values():
        assert service["healthcheck"]["test"]
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        for name, value in service.get("environment", {}).items():
            assert not value or not name.endswith(("SECRET", "PASSWORD", "TOKEN"))


@asynccontextmanager
async def running(*command, env=None):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), env=env, stdout=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def as_process(service, **variables):
    """With its own command, environment and health check, but on a free loopback port."""
    port, own_port = free_port(), "8788" if "view" in service["command"] else "8787"
    command = [word.replace("0.0.0.0", "127.0.0.1") for word in service["command"]]
    check = [word.replace(own_port, str(port)) for word in service["healthcheck"]["test"][2:]]
    env = os.environ | service["environment"] | variables
    async with running(*TURNGUARD, *command, "--port", port, env=env) as process:
        await eventually(
            lambda: subprocess.run([TURNGUARD[0], *check], capture_output=True).returncode == 0
        )
        yield process, port


async def viewer_page(port, token):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        page = await browser.get(f"http://127.0.0.1:{port}/?token={token}")
        return await page.text()


async def test_the_default_services_relay_and_show(api, http, data_dir):
    found = services(TURNGUARD_UPSTREAM=api.url, TURNGUARD_VIEW_TOKEN="a-token-for-this-test")
    volume = {"TURNGUARD_DATA_DIR": str(data_dir)}
    api.will_answer(response("Hi"))

    async with as_process(found["viewer"], **volume) as (_, viewer):
        async with as_process(found["proxy"], **volume) as (_, port):
            answer = await Client(http, f"http://127.0.0.1:{port}").post(
                mixed_turn().reply("Stop.")
            )

        assert answer.action == "forwarded"
        assert "tool-result-missing" in await viewer_page(viewer, "a-token-for-this-test")


@asynccontextmanager
async def balancer(http, folder, replica_ports):
    nginx = shutil.which("nginx") or pytest.skip("nginx is not installed")
    port, config = free_port(), (ROOT / "deploy" / "nginx.conf").read_text()
    for number, replica in enumerate(replica_ports, 1):
        config = config.replace(f"replica-{number}:8787", f"127.0.0.1:{replica}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = config.replace("http {", "http {" + "".join(f"{k}_temp_path {folder};" for k in kinds))
    (folder / "nginx.conf").write_text(config.replace("listen 8797", f"listen 127.0.0.1:{port}"))
    client = Client(http, f"http://127.0.0.1:{port}")

    async def is_up():
        with suppress(aiohttp.ClientConnectionError):
            return await client.health()

    foreground = f"daemon off; master_process off; pid {folder}/pid;"
    async with running(nginx, "-e", "stderr", "-c", folder / "nginx.conf", "-g", foreground):
        await eventually(is_up)
        yield client


async def test_staging_blocks_across_replicas_streams_and_survives_losing_one(
    api, http, postgres, tmp_path
):
    found = services("--profile", "staging", TURNGUARD_UPSTREAM=api.url, TURNGUARD_SECRET="shared")
    store, turn = {"TURNGUARD_STORE": postgres.new_database()}, mixed_turn()
    async with AsyncExitStack() as stack:
        replicas = [
            await stack.enter_async_context(as_process(found[f"replica-{n}"], **store))
            for n in (1, 2)
        ]
        front = await stack.enter_async_context(
            balancer(http, tmp_path, [port for _, port in replicas])
        )

        go_on, whole = asyncio.Event(), sse(events(turn.response))
        api.will_answer(streamed(whole[:50], go_on, whole[50:]))
        async with http.post(
            f"{front.url}/v1/messages", json=turn.request, headers={"x-api-key": "k"}
        ) as stream:
            assert await stream.content.readexactly(50) == whole[:50]
            go_on.set()
            assert await stream.read() == whole[50:]
        for _ in replicas:
            edited = turn.reply(tools=turn.request["tools"][:1])
            assert (await front.post(edited, key="k")).rules == ["tools-changed"]
        for _, port in replicas:
            replica = Client(http, f"http://127.0.0.1:{port}")
            assert await replica.metric("turnguard_requests_total", action="blocked") == 1

        replicas[0][0].kill()
        await replicas[0][0].wait()
        api.otherwise = response("Hi")
        for _ in range(4):
            assert (await front.post(request(user("lamp " * 1_000_000)))).status == 200
