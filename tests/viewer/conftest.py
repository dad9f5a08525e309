import shutil
from contextlib import AsyncExitStack

import pytest
from yarl import URL

from tests.harness import Answer
from tests.viewer.stories import Story
from turnguard.store.database import Database, store_url
from turnguard.store.issues import faults_by_issue
from turnguard.viewer.app import running_viewer

TOKEN = "test-token"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Viewer:
    token = TOKEN

    def __init__(self, http, url):
        self.http, self.url = http, url
        self.cookie = ""

    async def get(self, path, **headers):
        headers = {"cookie": self.cookie} | headers
        url = URL(self.url + path, encoded=True)
        async with self.http.get(url, headers=headers, allow_redirects=False) as response:
            return Answer(response.status, response.headers, await response.read())

    async def text(self, path, status=200):
        answer = await self.get(path)
        assert answer.status == status, path
        return answer.data.decode()

    def pages_of(self, record):
        """Every page that shows the exchange or counts it."""
        issues = [f"/issues/{id}" for id in faults_by_issue(record)]
        lists = ["/overview", "/issues", "/incidents", "/exchanges", "/conversations"]
        return lists + issues + self.own_pages_of(record)

    def own_pages_of(self, record):
        own = f"/exchanges/{record['id']}"
        views = [own + view for view in ("", "/request", "/json", "/diff")]
        findings = [f"{own}?finding={n}" for n in range(1, len(record["findings"]))]
        return [f"/conversations/{record['conversation']}", *views, *findings]

    def exports_of(self, record):
        forms = ("jsonl", "markdown", "html")
        return [f"/exchanges/{record['id']}/export?format={form}" for form in forms]


@pytest.fixture
async def start_viewer(http, data_dir):
    async with AsyncExitStack() as stack:

        async def start(store=None, allowed_hosts=()):
            database = Database(store_url(store, data_dir))
            stack.callback(database.close)
            running = running_viewer(database, TOKEN, "127.0.0.1", 0, allowed_hosts)
            viewer = Viewer(http, await stack.enter_async_context(running))
            admitted = await viewer.get(f"/?token={TOKEN}")
            viewer.cookie = admitted.headers["set-cookie"].partition(";")[0]
            return viewer

        yield start


@pytest.fixture
async def viewer(start_viewer):
    return await start_viewer()


@pytest.fixture
def start_story(api, start_proxy):
    async def start(**settings):
        return Story(api, await start_proxy(**settings))

    return start


@pytest.fixture
async def story(start_story):
    return await start_story()


@pytest.fixture
async def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield launched
        await launched.close()


@pytest.fixture
async def open_tab(browser, viewer):
    """Opens a signed-in tab. A script error, a CSP violation or an outside request fails it."""
    problems = []

    def note_request(request):
        if not request.url.startswith((viewer.url, "file:")):
            problems.append(request.url)

    async def open(path="/", **options):
        tab = await (await browser.new_context(**options)).new_page()
        tab.on("pageerror", problems.append)
        tab.on("console", lambda line: line.type == "error" and problems.append(line.text))
        tab.on("request", note_request)
        await tab.goto(f"{viewer.url}/?token={TOKEN}")
        await tab.goto(viewer.url + path)
        return tab

    yield open
    assert problems == []
