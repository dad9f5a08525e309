import shutil
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect
from yarl import URL

from tests import builders as b
from tests.harness import PATIENCE
from tests.viewer import stories
from turnguard.explain import timeline
from turnguard.store.database import Database, store_url
from turnguard.testing.api import error
from turnguard.viewer.app import running_viewer

expect.set_options(timeout=PATIENCE * 1000)

FOREIGN = "main :is(script, img, style, [onerror], [href^=javascript], [href^='http:'])"


async def background(tab):
    return await tab.evaluate("getComputedStyle(document.body).backgroundColor")


@pytest.mark.parametrize("scripted", [True, False])
async def test_one_click_leads_from_the_list_to_the_broken_block(story, open_tab, scripted):
    turn = await story.play(b.mixed_turn())
    await story.send(turn.reply(b.result(), "Be brief."))
    await story.end()
    tab = await open_tab("/incidents", java_script_enabled=scripted)

    await tab.get_by_role("searchbox").fill("sibling")
    await tab.get_by_role("button", name="Filter").click()
    await tab.wait_for_url("**/incidents?q=sibling*")
    await tab.get_by_role("link", name="sibling-text").click()

    offending, still_open = tab.locator(".offending"), tab.locator(".block.open")
    await expect(offending).to_contain_text("Be brief.")
    await expect(offending).to_be_in_viewport()
    await expect(still_open).to_contain_text("srvtoolu_1")
    await expect(still_open).to_be_in_viewport()


@pytest.mark.parametrize("typed", ["{token}", "  {token} ", "Open {url}/?token={token} "])
async def test_the_token_can_be_typed_in(browser, viewer, typed):
    tab = await browser.new_page()
    await tab.goto(f"{viewer.url}/exchanges?q=lamp")

    await tab.get_by_label("Token").fill(typed.format(token=viewer.token, url=viewer.url))
    await tab.keyboard.press("Enter")

    await expect(tab.get_by_role("searchbox")).to_have_value("lamp")
    assert tab.url == f"{viewer.url}/exchanges?q=lamp"
    assert await tab.evaluate("document.cookie") == ""


async def test_hostile_content_stays_text_and_fits_a_narrow_window(start_story, viewer, open_tab):
    record = await stories.hostile(await start_story(mode="log"))
    own, steps = f"/exchanges/{record['id']}", f"/conversations/{record['conversation']}"
    tab = await open_tab(viewport={"width": 380, "height": 700})

    for path in ("/", "/incidents", "/exchanges", own, f"{own}/request", steps):
        await tab.goto(viewer.url + path)
        assert "<script>window.pwned=1</script>" in await tab.inner_text("main")
        assert await tab.locator(FOREIGN).count() == 0
        assert await tab.evaluate("window.pwned") is None
        assert await tab.evaluate("document.documentElement.scrollWidth") <= 380, path
    await tab.goto(f"{viewer.url}/?q={stories.ATTACK}&rule={stories.ATTACK}")
    assert await tab.locator(FOREIGN).count() == 0
    assert await tab.get_by_role("searchbox").input_value() == stories.ATTACK


async def test_the_html_export_stands_alone(start_story, viewer, open_tab, tmp_path):
    record = await stories.hostile(await start_story(mode="log"))
    tab = await open_tab(f"/exchanges/{record['id']}")
    styled = await background(tab)
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="HTML", exact=True).click()
    await (await download.value).save_as(tmp_path / "export.html")

    await tab.goto((tmp_path / "export.html").as_uri())

    assert await background(tab) == styled
    assert await tab.locator(f"script, link, [src], a:not([href^='#']), {FOREIGN}").count() == 0
    assert "<script>window.pwned=1</script>" in await tab.inner_text(".timeline")


async def test_the_keyboard_is_enough(story, viewer, open_tab):
    record = await stories.dropped_result(story, tries=2)
    tab = await open_tab("/exchanges")

    await tab.keyboard.press("?")
    await expect(tab.get_by_role("dialog")).to_be_visible()
    await tab.keyboard.press("Escape")
    await tab.keyboard.type("/jk")
    await expect(tab.get_by_role("searchbox")).to_have_value("jk")
    await tab.keyboard.press("Escape")
    await tab.keyboard.type("jjjk")
    await tab.keyboard.press("Enter")
    await tab.wait_for_url(f"{viewer.url}/exchanges/{story.ids[1]}")
    await tab.keyboard.press("c")
    await tab.wait_for_url(f"**/conversations/{record['conversation']}*")
    await expect(tab.locator(".step.current")).to_contain_text("2 tries")


async def test_a_filter_is_in_the_address(story, viewer, open_tab):
    await stories.dropped_result(story)
    tab = await open_tab("/exchanges")

    await tab.get_by_label("Action").select_option("blocked")

    await tab.wait_for_url(f"{viewer.url}/exchanges?action=blocked")
    await expect(tab.locator(".rows li")).to_have_count(1)


async def test_the_theme_follows_the_system_until_it_is_switched(open_tab):
    light, dark = await open_tab(color_scheme="light"), await open_tab(color_scheme="dark")
    assert await background(light) != await background(dark)

    await light.keyboard.press("t")
    await light.reload()

    assert await background(light) == await background(dark)


async def test_new_exchanges_arrive_without_moving_the_reader(start_story, open_tab):
    tab = await open_tab("/exchanges")
    await expect(tab.get_by_text("No exchanges yet")).to_be_visible()
    story = await start_story()
    await stories.dropped_result(story)
    await expect(tab.locator(".rows li")).to_have_count(2)

    await tab.keyboard.type("jj")
    await story.send(b.request(b.user("Hi")), b.response("Hello."))

    await expect(tab.locator("#news")).to_have_text("1 new exchange")
    await expect(tab.locator(":focus")).to_have_text(story.ids[0][:8])
    await expect(tab.locator(".rows li")).to_have_count(2)
    await tab.locator("#news").click()
    await expect(tab.locator(".rows li")).to_have_count(3)


async def test_a_call_leads_to_its_result_on_the_next_page(story, open_tab):
    await stories.long_loop(story, 42)
    tab = await open_tab(f"/conversations/{story.ids[0]}")

    await tab.locator("[data-call=toolu_3]").first.hover()
    await expect(tab.locator(".paired")).to_have_count(2)
    await tab.locator("[data-call=toolu_39]").get_by_role("link", name="result").click()

    await expect(tab.get_by_text("result 39.")).to_be_in_viewport()


async def test_a_blocks_link_leads_to_that_block(story, open_tab):
    await stories.long_loop(story, 3)
    tab = await open_tab(f"/exchanges/{story.ids[-1]}")

    await tab.get_by_title("messages.4.content.0").click()

    await expect(tab.locator(":target")).to_contain_text("result 1.")


async def test_back_restores_the_filters_as_applied_and_the_focused_row(story, viewer, open_tab):
    await stories.dropped_result(story, tries=2)
    tab = await open_tab("/exchanges?q=stock")
    await tab.get_by_role("searchbox").fill("toolu_2")
    await tab.get_by_label("Action").select_option("blocked")
    await tab.wait_for_url("**action=blocked")

    await tab.keyboard.type("jj")
    await tab.keyboard.press("Enter")
    await tab.wait_for_url(f"{viewer.url}/exchanges/{story.ids[1]}")
    await tab.go_back()
    await expect(tab.locator(":focus")).to_have_text(story.ids[1][:8])

    await tab.go_back()
    await expect(tab.get_by_label("Action")).to_have_value("")
    await expect(tab.get_by_role("searchbox")).to_have_value("stock")


async def test_back_returns_to_the_row_in_a_filtered_list_of_issues(story, open_tab):
    await stories.dropped_result(story)
    tab = await open_tab("/issues?untagged=1")

    await tab.keyboard.press("j")
    await tab.keyboard.press("Enter")
    await tab.wait_for_url("**/issues/*")
    await tab.go_back()

    await expect(tab.locator("a:focus")).to_contain_text("tool-result-missing")


async def test_a_page_says_when_its_viewer_is_down_or_was_restarted(browser, story, data_dir):
    record = await stories.dropped_result(story)
    database, tab = Database(store_url(None, data_dir)), await browser.new_page()
    async with AsyncExitStack() as stack:
        stack.callback(database.close)
        async with running_viewer(database, "first", "127.0.0.1", 0) as url:
            await tab.goto(f"{url}/exchanges/{record['id']}?token=first")
            await expect(tab.get_by_role("alert")).to_be_hidden()
        await expect(tab.get_by_role("alert")).to_contain_text("does not answer")

        async with running_viewer(database, "first", "127.0.0.1", URL(url).port):
            await expect(tab.get_by_role("alert")).to_be_hidden()
        async with running_viewer(database, "second", "127.0.0.1", URL(url).port):
            await expect(tab.get_by_role("alert")).to_contain_text("Sign in again")
            await tab.get_by_role("button", name="Reload").click()
            await expect(tab.get_by_label("Token")).to_be_visible()


async def test_a_page_says_when_its_store_was_replaced(browser, start_story, viewer, data_dir):
    story, tab = await start_story(), await browser.new_page()
    await stories.dropped_result(story)
    await story.proxy.stop()
    await tab.goto(f"{viewer.url}/?token={viewer.token}")

    shutil.rmtree(data_dir)
    await stories.dropped_result(await start_story())

    await expect(tab.get_by_role("alert")).to_contain_text("store was replaced")


async def test_a_bad_since_is_named_and_an_incident_links_to_its_rule(story, viewer, open_tab):
    await stories.dropped_result(story)
    tab = await open_tab("/?since=yesterday")

    await expect(tab.get_by_role("alert")).to_contain_text("since=yesterday is not a duration")
    await expect(tab.get_by_label("Since")).to_have_value("")
    await tab.get_by_role("link", name="the rule").click()

    await tab.wait_for_url(f"{viewer.url}/rules/tool-result-missing")


async def test_one_click_gives_the_request_that_edited_the_history(start_story, viewer, open_tab):
    story = await start_story(mode="log")
    await stories.edited_loop(story, edit_at=4)
    tab = await open_tab("/?verdict=" + (await story.end())["verdict"])

    await tab.locator(".whole").first.click()
    await expect(tab.locator("#origin")).to_contain_text(f"request 5 ({story.ids[4][:8]})")
    await expect(tab.locator(".finding .added")).to_contain_text("[cleared]")
    await tab.get_by_role("link", name="Open that request").click()

    await tab.wait_for_url(f"{viewer.url}/exchanges/{story.ids[4]}#changes")
    await expect(tab.locator("#changes .added")).to_be_in_viewport()
    await tab.keyboard.press("c")
    await expect(tab.locator(".step:has(.edited)")).to_have_id(f"x-{story.ids[4]}")


async def test_what_was_said_is_found_and_a_tag_narrows_it(story, open_tab):
    for tag, question in (("shop", "램프가 몇 개 남았나요?"), ("shop", "Hi"), ("ci", "램프는?")):
        answer = b.response("Four.", id=f"msg_{len(story.ids)}")
        await story.send(b.request(b.user(question)), answer, headers={"x-turnguard-tag": tag})
    await story.end()
    tab = await open_tab("/exchanges")

    await tab.get_by_role("searchbox").fill("램프")
    await tab.keyboard.press("Enter")
    await expect(tab.locator(".rows li")).to_have_count(2)
    await tab.get_by_label("Tag").select_option("shop")

    await expect(tab.locator(".rows li")).to_have_count(1)
    await expect(tab.locator(".excerpt")).to_contain_text("몇 개")


async def test_search_results_are_in_view_and_a_long_reply_can_be_read_from_its_start(
    story, open_tab
):
    urls = [f"https://example.com/lamps/{n}" for n in range(10)]
    found = [stories.web_result(url) for url in urls]
    sentences = [f"Sentence {n}." for n in range(40)]
    answer = b.response(b.server_call(), b.server_result(content=found), *sentences)
    id = await story.send(b.request(b.user("Hi"), tools=[b.WEB_SEARCH]), answer)
    await story.end()
    tab = await open_tab(f"/exchanges/{id}")

    await tab.get_by_role("link", name="12 earlier blocks").click()

    await expect(tab.locator(":target")).to_contain_text("Sentence 10.")
    visible = await tab.inner_text("main")
    assert [url for url in urls if url not in visible] == []


async def test_a_new_tag_reaches_the_menu_and_enter_applies_it(story, viewer, open_tab):
    await stories.dropped_result(story)
    tab = await open_tab("/exchanges")
    await story.send(
        b.request(b.user("Hi")), b.response("Hello."), headers={"x-turnguard-tag": "ci"}
    )
    await expect(tab.get_by_label("Tag")).to_contain_text("ci")

    await tab.get_by_label("Tag").focus()
    await tab.keyboard.press("ArrowDown")
    await tab.keyboard.press("Enter")

    await tab.wait_for_url(f"{viewer.url}/exchanges?tag=ci")


async def test_long_tool_names_hide_no_badge(start_story, open_tab):
    story = await start_story(mode="log")
    calls = [b.call(f"toolu_{n}", f"mcp__warehouse__{'stock_' * 7}{n}") for n in range(3)]
    await story.send(b.request(b.user(b.result("toolu_9"))), b.response(*calls))
    await story.end()
    tab = await open_tab("/exchanges", viewport={"width": 1280, "height": 700})

    await expect(tab.locator(".what .badge.error")).to_be_in_viewport(ratio=1)


async def test_a_result_leads_to_a_server_call_that_was_made_pages_earlier(
    story, open_tab, monkeypatch
):
    monkeypatch.setattr(timeline, "STEPS_PER_PAGE", 2)
    await stories.long_running_code(story)
    await story.end()
    tab = await open_tab(f"/conversations/{story.ids[0]}?from={story.ids[-1]}")

    await tab.get_by_role("link", name="↑ code_execution").click()

    await expect(tab.locator(":target")).to_contain_text("print(await stock())")


async def test_a_result_leads_to_a_call_that_was_folded_away(story, open_tab):
    turn = await story.play(b.client_turn(*(f"toolu_{n}" for n in range(70))))
    await story.send(turn.reply(*turn.results[::-1]), b.response("Done.", id="msg_2"))
    await story.end()
    tab = await open_tab(f"/conversations/{story.ids[0]}")

    await tab.locator("[data-call=toolu_69]").get_by_role("link", name="↑ stock").click()

    await expect(tab.locator(":target")).to_have_attribute("data-call", "toolu_69")
    await expect(tab.locator(":target .title")).to_contain_text("↓ result")


async def test_a_count_of_repeats_keeps_the_lists_filter(story, open_tab):
    for tag in ("shop", "shop", "ci"):
        await story.send(
            b.request(b.user("Hi")), error(529, "Busy"), headers={"x-turnguard-tag": tag}
        )
    await story.end()
    tab = await open_tab("/incidents?tag=shop")

    await tab.get_by_role("link", name="× 2").click()  # noqa: RUF001

    await expect(tab.get_by_label("Tag")).to_have_value("shop")
    await expect(tab.locator(".rows li")).to_have_count(2)
