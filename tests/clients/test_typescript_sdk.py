"""The real TypeScript SDK from npm, through the proxy in block mode, to the scripted API."""

import os
import shutil
import subprocess
from pathlib import Path

import orjson
import pytest

from tests.clients import turns
from tests.clients.outcomes import healthy, outcomes

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and shutil.which("npm")), reason="Node and npm are not installed"
)

# Read before the tests clear the environment: npm may need a proxy to reach its registry.
NPM_ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC_")}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    shutil.copytree(Path(__file__).with_name("typescript"), folder, dirs_exist_ok=True)
    flags = ("--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
    subprocess.run(
        ["npm", "install", *flags], cwd=folder, env=NPM_ENVIRONMENT, check=True, timeout=300
    )
    return folder


@pytest.fixture
def converse(project, run_client):
    async def run(way):
        done = await run_client("node", "client.js", way, cwd=project)
        assert done.returncode == 0, done.stderr
        return orjson.loads(done.stdout)

    return run


@pytest.mark.parametrize("script", turns.EVERY_KIND)
@pytest.mark.parametrize(
    ("way", "threads"),
    [
        ("create", False),
        ("stream", False),
        ("runner", True),
        ("runner-streamed", True),
        ("runner-without-threads", False),
    ],
)
async def test_a_healthy_loop_passes(converse, api, proxy, way, threads, script):
    api.will_answer(*(steps := script()))

    assert await converse(way) == {"text": turns.ANSWER}

    assert await outcomes(proxy) == healthy(len(steps))
    assert ("thread" in api.received[-1].body) == threads


async def test_the_tool_runner_recovers_from_a_lost_thread(converse, api, proxy):
    first, last = turns.mixed()
    api.will_answer(first, turns.thread_not_found(), last)

    assert await converse("runner") == {"text": turns.ANSWER}

    assert await outcomes(proxy) == [(200, "first", []), (404, "exact", []), (200, "exact", [])]


async def test_a_block_is_a_bad_request_error_and_is_not_retried(converse, api, proxy):
    api.will_answer(*turns.client_only())

    ending = await converse("drop-a-result")

    assert ending["error"] == "BadRequestError"
    assert "turnguard: tool-result-missing at" in ending["message"]
    assert await outcomes(proxy) == [(200, "first", []), (400, "exact", ["tool-result-missing"])]
    assert len(api.received) == 1
