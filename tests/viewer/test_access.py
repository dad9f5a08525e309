import asyncio
import os
import re
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing

import pytest

from tests.harness import PATIENCE, TURNGUARD
from tests.viewer import stories
from turnguard.store.database import FILE_NAME
from turnguard.store.tables import version
from turnguard.viewer.app import VIEWS


async def test_every_page_needs_the_token(story, viewer):
    record = await stories.dropped_result(story)
    paths = [re.sub("{.*}", record["id"], path) for path in VIEWS] + viewer.exports_of(record)
    name = viewer.cookie.partition("=")[0]

    for path in [*paths, "/nowhere", "/static/../exchanges", "/?token=", "/?token=%C3%A9%ff"]:
        for cookie in ("", f"{name}=", f"{name}=é", f"{name}={viewer.token}"):
            answer = await viewer.get(path, cookie=cookie)
            assert answer.status == 401, path
            assert b"toolu_" not in answer.data


async def test_the_token_becomes_a_cookie_on_any_page(viewer):
    answer = await viewer.get(f"/exchanges?q=lamp&token={viewer.token}", cookie="")

    assert (answer.status, answer.headers["location"]) == (303, "/exchanges?q=lamp")
    cookie = answer.headers["set-cookie"]
    assert cookie.startswith(f"turnguard_{viewer.url.rpartition(':')[2]}=")
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert viewer.token not in cookie


@pytest.mark.parametrize("path", ["//example.com/", "/%5Cexample.com", "///example.com"])
async def test_the_redirect_stays_on_this_site(viewer, path):
    answer = await viewer.get(f"{path}?token={viewer.token}")

    assert re.match(r"/(?![/\\])", answer.headers["location"])


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 303) for host in ("localhost:9", "LOCALHOST", "127.0.0.1:1", "[::1]:80")),
        ("viewer.test:8443", 303),
        *((host, 403) for host in ("example.com", "localhost.example.com", "127.0.0.1.test")),
        *((host, 403) for host in ("example.com@localhost", "localhost:x", "[", "", "10.0.0.1")),
    ],
)
async def test_the_host_header_is_checked(start_viewer, host, status):
    viewer = await start_viewer(allowed_hosts=["Viewer.test"])

    assert (await viewer.get(f"/?token={viewer.token}", host=host)).status == status


async def test_health_needs_neither_token_nor_store(viewer):
    answer = await viewer.get("/_turnguard/health", cookie="", host="pod.test")

    assert (answer.status, answer.data) == (200, b"ok\n")


@pytest.mark.parametrize("path", ["/", "/nowhere", "/?token=wrong", "/static/viewer.js"])
async def test_every_answer_carries_a_strict_policy(viewer, path):
    headers = (await viewer.get(path)).headers

    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


@asynccontextmanager
async def view_process(data_dir, *flags, **env):
    """Gives the line that says what to open. Nothing may follow it."""
    command = [*TURNGUARD, "view", "--port", "0", "--data-dir", data_dir, *flags]
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        async with asyncio.timeout(PATIENCE):
            await process.stdout.readline()
            yield (await process.stdout.readline()).decode()
    finally:
        process.terminate()
        rest, _ = await process.communicate()
    assert (process.returncode, rest) == (0, b"")


async def test_the_command_prints_a_link_that_works(data_dir, http):
    async with view_process(data_dir, "--allow-host", "viewer.test") as line:
        link = re.search(r"http://127\.0\.0\.1:\d+/\?token=\S{32}", line)[0]
        answer = await http.get(link, headers={"host": "viewer.test"}, allow_redirects=False)

    assert answer.status == 303
    assert not data_dir.exists()


async def test_a_fixed_token_is_not_printed(data_dir, http):
    async with view_process(data_dir, TURNGUARD_VIEW_TOKEN="my+own") as line:
        url = re.search(r"http://\S+", line)[0]
        answer = await http.get(f"{url}?token=my+own", allow_redirects=False)

    assert answer.status == 303
    assert "my+own" not in line


async def test_a_newer_store_is_explained(viewer, data_dir, cli):
    data_dir.mkdir()
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as store:
        store.executescript(f"CREATE TABLE {version.name} AS SELECT '999' AS version_num")

    refused = cli("view", "--port", "0")

    assert "from a newer turnguard" in await viewer.text("/exchanges/abc", 503)
    assert refused.returncode == 2
    assert "from a newer turnguard" in refused.stderr


async def test_an_unreachable_store_is_explained_without_its_password(start_viewer, tmp_path):
    viewer = await start_viewer(f"postgresql://me:open-sesame@/db?host={tmp_path}")

    page = await viewer.text("/", 503)

    assert "The store does not answer" in page
    assert "open-sesame" not in page
