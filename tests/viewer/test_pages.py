import asyncio
import re
import shutil
from urllib.parse import quote

import pytest
from aiohttp import web

from tests import builders as b
from tests.harness import eventually, json_lines
from tests.store.formats import FORMATS, restore
from tests.viewer import stories
from tests.wire import streamed
from turnguard.store.filter import Filter
from turnguard.testing.api import error
from turnguard.viewer import exchange, lists
from turnguard_rules import RULES


def listed(page):
    return re.findall(r'class="whole" href="/exchanges/(\w+)', page)


async def test_a_store_may_appear_later_or_be_made_anew(viewer, start_story, data_dir):
    assert "No exchanges yet" in await viewer.text("/incidents")
    assert "holds no exchanges yet" in await viewer.text("/exchanges/abc", 404)

    for _ in range(2):
        story = await start_story()
        record = await stories.dropped_result(story)
        await story.proxy.stop()
        assert listed(await viewer.text("/incidents")) == [record["id"]]
        shutil.rmtree(data_dir)


async def test_unknown_names_get_a_helpful_line(story, viewer):
    await stories.dropped_result(story)

    assert "No exchange starts with" in await viewer.text("/exchanges/zzz", 404)
    assert "There is no conversation" in await viewer.text("/conversations/%20", 404)
    assert "did you mean sibling-text?" in await viewer.text("/rules/sibling-txt", 404)


async def test_lists_count_filter_and_search(start_story, start_viewer, store):
    story, viewer = await start_story(**store), await start_viewer(store.get("store"))
    broken = await stories.dropped_result(story, tries=3)
    healthy, *tries = story.ids
    refused = await story.send(b.request(b.user("Hi")), error(400, "100% Odd"))
    await story.end()

    incidents = await viewer.text("/incidents")
    assert listed(incidents) == [refused, broken["id"]]
    assert "2 incidents" in incidents
    assert "\N{MULTIPLICATION SIGN} 3" in incidents
    for path, expected in {
        "/incidents?rule=tool-result-missing": [broken["id"]],
        "/incidents?verdict=unexplained": [refused],
        "/incidents?q=toolu_2&severity=error&since=1h": [broken["id"]],
        "/incidents?severity=warning": [],
        "/exchanges": story.ids[::-1],
        "/exchanges?flagged=1": [refused, *tries[::-1]],
        "/exchanges?action=forwarded": [refused, healthy],
        "/exchanges?q=%25+odd": [refused],
        f"/exchanges?q={healthy[:8]}&action=forwarded": [healthy],
        f"/exchanges?incident={broken['findings'][0]['incident']}": tries[::-1],
    }.items():
        assert listed(await viewer.text(path)) == expected, path
    assert "3 tries" in await viewer.text(f"/conversations/{broken['conversation']}")


def next_page_of(page):
    return re.search(r'rel="next"[^>]*href="([^"]+)', page)[1].replace("&amp;", "&")


async def test_new_exchanges_do_not_shift_later_pages(story, viewer, monkeypatch):
    monkeypatch.setattr(lists, "ROWS_PER_PAGE", 2)
    await stories.dropped_result(story, tries=3)
    older = story.ids[1::-1]
    first_page = await viewer.text("/exchanges")
    news = re.search(r'data-source="([^"]+)', first_page)[1]

    await story.send(b.request(b.user("Hi")), b.response("Hello."))
    await story.end()

    assert listed(await viewer.text(next_page_of(first_page))) == older
    assert (await viewer.get(news)).json["count"] == 1


async def test_an_exchange_in_flight_does_not_shift_later_pages(
    api, proxy, story, viewer, monkeypatch
):
    monkeypatch.setattr(lists, "ROWS_PER_PAGE", 2)
    await stories.dropped_result(story, tries=3)
    release = asyncio.Event()
    api.will_answer(streamed(b": open\n\n", release))
    url, hello = f"{proxy.url}/v1/messages", b.request(b.user("Hi"))
    async with proxy.http.post(url, json=hello) as stream:
        first_page = await viewer.text("/exchanges")
        release.set()
        await stream.read()
    await eventually(lambda: proxy.reader.get(stream.headers["x-turnguard-exchange"]))

    assert listed(await viewer.text(next_page_of(first_page))) == story.ids[1::-1]


@pytest.mark.slow
async def test_no_parameter_breaks_a_page(start_story, start_viewer, store):
    story, viewer = await start_story(**store), await start_viewer(store.get("store"))
    record = await stories.dropped_result(story)
    own = f"/exchanges/{record['id']}"
    paths = [*viewer.pages_of(record), "/news", f"{own}/text", f"{own}/export"]
    names = "q rule severity action verdict since until page after flagged conversation incident"
    names += " finding at from before format tag outcome whole"
    names += " issue release model call cache_cause untagged checked would_block accepted new"
    values = [
        "",
        "-1",
        "0",
        "9" * 15,
        "9" * 260,
        "%00",
        "%ff%ed%a0%80",
        "%C2%B2",
        "nan",
        "a+" * 130,
    ]

    for value in [*values, "messages.-1", "model.0.0", "messages.0.content.0.x", "end"]:
        query = "&".join(f"{name}={value}" for name in names.split())
        for path in paths:
            assert (await viewer.get(f"{path}?{query}")).status in (200, 404), (path, value)
        for path in ("/exchanges/", "/conversations/", "/rules/", "/static/"):
            assert (await viewer.get(f"{path}x{value}?{value}=1")).status == 404, (path, value)
        assert (await viewer.get(f"/incidents?{value}=1")).status == 200, value


async def test_an_exchange_gives_cause_fix_verdict_diff_and_rule(start_story, viewer):
    story = await start_story(mode="log")
    turn = await story.play(b.mixed_turn())
    tools = [b.WEB_SEARCH, b.tool(description="Counts lamps.")]
    await story.send(turn.reply(tools=tools), error(400, "Not like this."))
    record = await story.end()

    page = await viewer.text(f"/exchanges/{record['id'][:8]}")

    assert record["findings"][0]["message"] in page
    for expected in (
        "Send the same",
        "Not like this.",
        "confirmed",
        "still open",
        "Why it matters",
    ):
        assert expected in page
    assert re.search(r'class="added">\+ [^<]*Counts lamps', page)


async def test_an_old_fault_in_a_long_history_opens_on_its_block(story, viewer):
    messages = [b.user("Go.")]
    for n in range(exchange.ITEMS_PER_PAGE * 2):
        answer = b.result(f"toolu_{n}", f"result {n}.") if n != 250 else b.text("Stop.")
        messages += [b.assistant(b.call(f"toolu_{n}")), b.user(answer)]
    id = await story.send(b.request(*messages))
    await story.end()

    page = await viewer.text(f"/exchanges/{id}")
    history = await viewer.text(f"/exchanges/{id}/request?at=messages.501.content.0")

    assert re.search(r'offending error" id="messages.501.content.0"', page)
    assert "Stop." in page
    assert "result 399." not in page
    assert 'id="messages.501.content.0"' in history
    assert "result 0." not in history


async def test_a_huge_string_is_cut_and_can_be_read_whole(story, viewer):
    huge = "lamp " * 400_000 + "the end"
    id = await story.send(b.request(b.user(b.text(huge))), b.response(huge))
    record = await story.end()

    for path in (f"/exchanges/{id}", f"/conversations/{record['conversation']}"):
        page = await viewer.text(path)
        links = re.findall(r'href="([^"]+/text\?[^"]+)"', page)
        assert len(page) < 50_000
        assert [await viewer.text(link) == huge for link in links] == [True, True]


async def test_pages_work_without_stored_content(start_story, viewer):
    record = await stories.dropped_result(await start_story(store_content=False))

    for path in viewer.pages_of(record) + viewer.exports_of(record):
        await viewer.text(path)

    overview = await viewer.text(f"/exchanges/{record['id']}")
    assert "was not stored" in overview
    assert "stock toolu_2" in overview


async def test_every_page_of_a_released_store_opens(data_dir, viewer):
    restore("1-varied.sql", data_dir)
    records = json_lines((FORMATS / "1-varied.jsonl").read_text())

    for issue in re.findall(r'href="(/issues/\w+)', await viewer.text("/")):
        await viewer.text(issue)
    assert set(listed(await viewer.text("/exchanges"))) == {record["id"] for record in records}
    for record in records:
        for path in viewer.own_pages_of(record) + viewer.exports_of(record):
            await viewer.text(path)
        overview = await viewer.text(f"/exchanges/{record['id']}")
        assert all(finding["rule"] in overview for finding in record["findings"])


def nested(depth):
    return b"[" * depth + b"]" * depth


ODD = [
    None,
    7,
    "",
    "x",
    [],
    {},
    [None],
    [[]],
    {"type": 7},
    [{"type": "tool_result", "content": [1]}],
]
STRANGE_BODIES = [
    b"{nope",
    b"",
    b'{"messages":[{"role":"user","content":%b}],"tools":%b}' % (nested(900), nested(900)),
    *(b.request(b.user("Hi")) | {"messages": odd} for odd in ODD),
    *(
        b.request(odd, {"role": odd, "content": odd}, {"role": "user", "content": odd})
        for odd in ODD
    ),
    *(
        b.request(b.assistant(b.call(odd, odd, input=odd)), b.user(b.result(odd, odd)))
        for odd in ODD
    ),
    *(dict.fromkeys(("tools", "system", "model", "thread", "container", ""), odd) for odd in ODD),
    *ODD,
]


@pytest.mark.slow
async def test_json_of_any_shape_can_be_viewed_and_exported(start_story, viewer):
    story = await start_story(mode="log")
    for body in STRANGE_BODIES:
        await story.send(body, error(400, "No."))
    for odd in ODD:
        turn = await story.turn(b.request(b.user("Hi")), b.response(b.call(f"t{len(story.ids)}")))
        strange = dict.fromkeys(("content", "usage", "container"), odd)
        await story.send(turn.reply(tools=odd, system=odd), turn.response | strange)
        await story.send(turn.reply(), web.json_response(odd))
    await story.send(b.request(b.user("Hi")), web.Response(status=502, text="<h1>Bad gateway"))
    await story.end()
    story.api.will_answer(error(400, "No."))
    await story.proxy.post({}, path="/v1/messages/count_tokens")
    await story.proxy.stop()

    records = list(story.proxy.reader.every(Filter()))
    for record in records:
        for path in viewer.own_pages_of(record) + viewer.exports_of(record):
            text = await viewer.text(path)
            assert text if path.endswith("/diff") else record["id"][:8] in text, path
    for body, id in zip(STRANGE_BODIES, story.ids, strict=False):
        assert "<span>No.</span>" in await viewer.text(f"/exchanges/{id}")
        if isinstance(body, dict):
            assert (await viewer.get(f"/exchanges/{id}/json")).json["request"]["body"] == body
            blocks = await viewer.text(f"/exchanges/{id}/request")
            assert all(f'id="{name}' in blocks for name in body), body
    pages = [await viewer.text(f"/exchanges?page={number}") for number in (1, 2)]
    assert listed("".join(pages)) == [record["id"] for record in reversed(records)]
    assert "The upstream failed with 502" in await viewer.text("/incidents")


@pytest.mark.slow
async def test_every_rules_bad_example_is_marked_on_its_page(start_story, viewer):
    story = await start_story(mode="log")
    for rule in RULES.values():
        assert rule.id in await viewer.text(f"/rules/{rule.id}")
        if example := re.search(r"## Bad\n.*?```json\n(.*?)```", rule.page, re.DOTALL):
            await story.send(example[1].encode(), error(400, "No."))
    await eventually(lambda: story.proxy.reader.count(Filter()) == len(story.ids))

    for record in story.proxy.records:
        for number, finding in enumerate(record["findings"]):
            page = await viewer.text(f"/exchanges/{record['id']}?finding={number}")
            is_marked = f'badge {finding["severity"]}">{finding["rule"]}<' in page
            assert is_marked or finding["path"] in ("body", "messages"), finding


@pytest.mark.parametrize("edited", [False, True])
async def test_only_what_changed_in_a_history_is_a_difference(story, viewer, edited):
    turn = await stories.long_loop(story, 3)
    request = turn.reply(b.result("toolu_2", cache_control=b.CACHE), model="claude-other")
    if edited:
        request["messages"][0] = b.user("How many chairs?")
    id = await story.send(request, b.response("Done.", id="msg_9"))
    await story.end()

    titles = re.findall("@@ (.*?) @@", await viewer.text(f"/exchanges/{id}/diff"))

    assert {title[:10] for title in titles} == ({"model", "messages.0"} if edited else {"model"})


@pytest.mark.parametrize("at", ["messages.0.content", "response.content.0.text", "model"])
async def test_any_part_can_be_had_as_json(story, viewer, at):
    id = await story.send(b.request(b.user("same"), model="same"), b.response("same"))
    await story.end()

    assert (await viewer.get(f"/exchanges/{id}/json?at={quote(at)}")).json == "same"


async def test_no_page_or_export_holds_a_secret(start_story, viewer):
    record = await stories.leaky(await start_story(mode="log"))
    paths = viewer.pages_of(record) + viewer.exports_of(record)
    paths += [f"/exchanges/{record['parent']}{view}" for view in ("", "/request", "/json")]

    everything = "".join([await viewer.text(path) for path in paths])

    assert "[redacted:github-token:" in everything
    assert [secret for secret in stories.PLANTED if secret in everything] == []
