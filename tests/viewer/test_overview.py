"""The overview and the pages of issues, on each engine."""

import html
import re

import pytest
from playwright.async_api import expect

from tests import builders as b
from tests.viewer import stories
from tests.viewer.staging import Staging, finding
from turnguard.store.deleting import Deleter

NARROW = {"viewport": {"width": 360, "height": 700}}
COUNT_LINK = re.compile(
    r'<a[^>]* href="(/(?:exchanges|issues|conversations)\?[^"]*)"[^>]*>'
    r"\s*(?:<title[^>]*>)?(\d[\d,]*)[ <]"
)


@pytest.fixture
async def viewer(start_viewer, store):
    return await start_viewer(store.get("store"))


@pytest.fixture
def staging(database):
    return Staging(database)


async def length_of(viewer, address):
    total = re.search(r'<h1 class="(?:total|count)">([\d,]+) ', await viewer.text(address))
    return total[1] if total else "0"


async def test_every_count_leads_to_a_list_of_that_length(staging, viewer):
    staging.bad_deploy()
    staging.release(None, None, (2, 0), 5, (0.5, finding("acme/allowlist", "model")))
    issues = await viewer.text("/issues")
    pages = [
        "/",
        "/overview?tag=search",
        "/issues",
        "/issues?since=200m",
        *dict.fromkeys(re.findall(r'href="(/issues/\w+)', issues)),
    ]
    links = {link for page in pages for link in COUNT_LINK.findall(await viewer.text(page))}
    # Requests that come later must not change the lists.
    staging.release("checkout", "v43", (0, 0), 3)

    lengths = {(address, await length_of(viewer, html.unescape(address))) for address, _ in links}

    assert lengths == links
    for part in ("accepted=1", "untagged=1", "cache_cause=", "release=", "new=1", "/conversations"):
        assert any(part in address for address, _ in links), part


async def test_a_bad_deploy_is_one_new_issue_and_is_gone_once_mended(start_story, store, open_tab):
    story = await start_story(mode="log", **store)

    async def deploy(release, is_broken):
        headers = {"x-turnguard-tag": "checkout", "x-turnguard-release": release}
        for _ in range(3):
            turn = b.client_turn(f"toolu_{len(story.ids)}")
            await story.send(turn.request, turn.response, headers=headers)
            reply = turn.reply("Go on.") if is_broken else turn.reply()
            await story.send(reply, b.response("Four."), headers=headers)
        await story.end()

    await deploy("v1", is_broken=False)
    await deploy("v2", is_broken=True)
    tab = await open_tab("/")
    await expect(tab.get_by_role("link", name="1 new issue")).to_be_visible()
    await expect(tab.locator(".marks line")).to_have_count(2)
    await expect(tab.get_by_role("heading", name="Blocking")).to_contain_text("not safe")
    await tab.keyboard.type("jj")
    await tab.keyboard.press("Enter")
    await expect(tab.locator(".figures")).to_contain_text("Conversations 3")
    await tab.get_by_role("link", name="at the fault").click()
    await expect(tab.locator(".offending").first).to_be_visible()

    await deploy("v3", is_broken=False)
    await tab.get_by_role("link", name="how often it happens").click()

    await expect(tab.get_by_role("heading", level=1)).to_contain_text("gone")


async def test_a_chart_is_read_with_the_arrow_keys(staging, open_tab):
    staging.bad_deploy()
    tab = await open_tab("/")
    bars = tab.locator(".bars").first.locator("a")
    count = (await bars.nth(-2).text_content()).split()[0]

    await bars.last.focus()
    await tab.keyboard.press("ArrowLeft")
    await tab.keyboard.press("Enter")

    await expect(tab.locator(".rows li")).to_have_count(int(count))


async def test_fifty_tags_with_hostile_names_fit_a_narrow_window(staging, viewer, open_tab):
    for n in range(49):
        staging.release(f"service-{n}", None, (3, 0), 4)
    evil = stories.ATTACK
    staging.release(evil, "good", (3, 2), 1, model=evil)
    staging.release(evil, evil, (2, 0), 2, (1, finding(f"a/{evil}", evil)))
    tab = await open_tab("/", **NARROW)

    await expect(tab.get_by_label("Tags").get_by_role("link")).to_have_count(50)
    await expect(tab.locator(".service h2").first).to_contain_text("1 new issue")
    issue = await tab.locator(".entry.issue a").first.get_attribute("href")
    for path in ("/", "/issues", issue, "/overview?page=5", "/conversations"):
        await tab.goto(viewer.url + path)
        assert await tab.locator("main :is(script, img, style)").count() == 0
        assert await tab.evaluate("document.documentElement.scrollWidth") <= 360, path


async def test_an_empty_overview_fills_when_an_untagged_request_comes(staging, open_tab):
    tab = await open_tab("/")
    await expect(tab.get_by_text("No exchanges yet")).to_be_visible()

    staging.release(None, None, (0.1, 0), 2)

    await expect(tab.get_by_role("heading", name="All requests")).to_be_visible()


async def test_both_pages_say_when_counted_records_were_pruned(staging, database, viewer):
    staging.release("shop", None, (3, 1), 5)
    Deleter(database).records([1, 2])

    page = await viewer.text("/")
    address, count = COUNT_LINK.search(page).groups()

    assert (count, await length_of(viewer, html.unescape(address))) == ("5", "3")
    for text in (page, await viewer.text(html.unescape(address))):
        assert "a list may be shorter" in text


async def test_an_old_link_leads_to_the_incident_list(viewer):
    answer = await viewer.get("/?rule=sibling-text&since=1h")

    assert answer.headers["location"] == "/incidents?rule=sibling-text&since=1h"


@pytest.mark.parametrize(
    "query",
    ["since=0s", "since=x", "since=99999d", "before=0001-01-01", "before=9999-12-31", "page=99"],
)
async def test_any_span_gives_a_page(staging, viewer, query):
    staging.release("shop", "v1", (1, 0), 2, (1, finding("sibling-text", "stock")))
    issue = re.search(r'href="(/issues/\w+)', await viewer.text("/"))[1]

    for path in ("/overview", "/issues", issue, "/exchanges", "/conversations"):
        assert (await viewer.get(f"{path}?{query}")).status == 200, path
