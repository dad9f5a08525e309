import os
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import pytest

from tests.harness import Proxy, ServeProcess, run_cli
from tests.postgres import Postgres
from turnguard.store.database import Database, store_url
from turnguard.testing.api import ScriptedAPI

# Each starts a process: the command, a database or a browser.
SLOW_FIXTURES = frozenset({"cli", "serve", "postgres", "browser"})
SLOW_FOLDERS = ("cli", "clients", "end_to_end", "viewer")
NO_CALLSPEC = SimpleNamespace(params={})


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail where a tool is missing.")


def pytest_collection_modifyitems(items):
    for item in items:
        on_postgres = "postgresql" in map(
            str, getattr(item, "callspec", NO_CALLSPEC).params.values()
        )
        is_slow_folder = item.path.parent.name in SLOW_FOLDERS
        if on_postgres or is_slow_folder or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # The recorded traffic is not part of the repository, so its absence is always allowed.
    if report.skipped and item.config.getoption("no_skips") and "shared" not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    """No test may meet a real key, the user's settings or the user's records."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_ours = name.startswith(("ANTHROPIC_", "TURNGUARD_"))
            if is_ours or name.lower().endswith("_proxy") or name.endswith("_COLOR"):
                patch.delenv(name)
        patch.setenv("TURNGUARD_DATA_DIR", str(tmp_path_factory.mktemp("default-data")))
        yield


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


@pytest.fixture
async def api():
    async with ScriptedAPI().running() as running:
        yield running


@pytest.fixture
async def http():
    """A client that adds, decodes and follows nothing."""
    async with aiohttp.ClientSession(
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
        cookie_jar=aiohttp.DummyCookieJar(),
        connector=aiohttp.TCPConnector(limit=0),
        max_field_size=1 << 20,
    ) as session:
        yield session


@pytest.fixture
async def start_proxy(api, http, data_dir):
    """Starts a proxy in this process, with settings by name. It blocks unless told otherwise.

    `wiring` holds further arguments for `running_proxy`.
    """
    async with AsyncExitStack() as stack:

        async def start(wiring=None, **settings):
            defaults = {"upstream": api.url, "port": 0, "mode": "block", "data_dir": data_dir}
            return await stack.enter_async_context(Proxy(http, defaults | settings, wiring))

        yield start


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy()


@pytest.fixture
async def serve(api, http, data_dir):
    """Starts `turnguard serve` as a process, with further flags."""
    async with AsyncExitStack() as stack:

        async def start(*flags, env=None):
            defaults = ("--upstream", api.url, "--port", "0", "--data-dir", data_dir)
            return await stack.enter_async_context(ServeProcess(http, [*defaults, *flags], env))

        yield start


@pytest.fixture
def cli(data_dir):
    """Runs a command to its end, on the test's data folder."""

    def run(*arguments, env=None, **options):
        return run_cli(
            *arguments, env={"TURNGUARD_DATA_DIR": str(data_dir), **(env or {})}, **options
        )

    return run


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request):
    """The settings for an empty store, on each engine."""
    if request.param == "sqlite":
        return {}
    return {"store": request.getfixturevalue("postgres").new_database(), "secret": "shared"}


@pytest.fixture
def database(store, data_dir):
    opened = Database(store_url(store.get("store"), data_dir))
    yield opened
    opened.close()
