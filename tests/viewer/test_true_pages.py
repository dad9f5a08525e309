"""Traffic about which a page could easily say something untrue."""

import html
import re

import pytest

from tests import builders as b
from tests.viewer import stories
from tests.viewer.test_exchange_view import renderings
from tests.viewer.test_pages import listed
from tests.viewer.test_timeline import states, steps_of, timeline_of
from tests.wire import streamed
from turnguard.explain.change_lines import change_lines
from turnguard.explain.exchange_view import ExchangeView
from turnguard.store import writer
from turnguard.testing.api import error


async def test_calls_that_are_sent_back_one_by_one_are_all_joined(start_story):
    story, ids = await start_story(mode="log"), ["toolu_a", "toolu_b", "toolu_c"]
    turn = await story.play(b.client_turn(*ids))
    pairs = [m for id in ids for m in (b.assistant(b.call(id)), b.user(b.result(id)))]
    request = turn.request | {"messages": turn.request["messages"] + pairs}
    await story.send(request, b.response("Done.", id="msg_2"))

    asked, answering = await steps_of(story)
    view = ExchangeView(story.proxy.reader, await story.end())

    joined = [(id, "answered") for id in ids]
    assert states(asked.received) == states(view.prior_pane.items) == joined
    assert [item.block.id for item in answering.sent] == ids


@pytest.mark.parametrize("echo", [["There are four."], ["There are", " four."]])
async def test_a_faithful_echo_between_two_prefills_is_no_edit(story, echo):
    await story.send(b.request(b.user("Hi"), b.assistant("There are")), b.response(" four."))
    messages = [b.user("Hi"), b.assistant(*echo), b.user("Sure?"), b.assistant("Well")]
    await story.send(b.request(*messages), b.response(", yes.", id="msg_2"))

    _, second = await steps_of(story)

    assert (second.edits, [item.text for item in second.sent]) == ([], ["Sure?", "Well"])


async def test_an_export_that_was_cut_does_not_say_that_a_result_is_still_to_come(story):
    await stories.long_loop(story, 5)

    steps = (await timeline_of(story)).steps_of([*story.ids[:2], story.ids[4]])

    assert [step.received[0].state for step in steps] == ["answered", "left_out", "waiting"]


@pytest.mark.parametrize("status", [429, 500, 502, 529])
async def test_an_outage_is_not_called_a_refusal(story, viewer, status):
    await story.send(b.request(b.user("Hi")), error(status, "Try later."))

    for text in [*await renderings(story, viewer), await viewer.text("/incidents")]:
        assert "refused the request" not in text
        assert ">rejected<" not in text


async def test_each_step_has_its_own_repair_with_before_and_after(start_story, viewer):
    story = await start_story(mode="repair")
    turn = await story.play(b.client_turn("toolu_0"))
    for n in range(1, 6):
        request = turn.reply(f"Remark {n}.", b.result(f"toolu_{n - 1}"))
        turn = await story.turn(request, b.response(b.call(f"toolu_{n}"), id=f"msg_{n}"))

    for n, step in enumerate((await steps_of(story))[1:], 1):
        (own,) = step.repairs.own
        assert own.edit["path"].startswith(f"messages.{2 * n}.")
        assert len(step.repairs.repeated) == n - 1
        lines = change_lines(own.change)
        assert {line[0] for line in lines} >= {"-", "+"}
        assert f"Remark {n}." in "".join(lines)
    assert ">repaired<" in await viewer.text("/incidents")


async def test_empty_content_is_said_in_words(story, viewer):
    await story.send(b.request(b.user("Hi"), b.assistant(), b.user("Well?")))

    for text in await renderings(story, viewer):
        assert "no blocks" in text


async def test_broken_input_is_shown_as_it_arrived_and_laid_on_the_upstream(story, viewer):
    events = list(b.events(b.response(b.call(input={"item": "desk lamp"}))))
    del events[3]
    await story.send(b.request(b.user("Hi"), tools=[b.STOCK], stream=True), streamed(b.sse(events)))

    view = ExchangeView(story.proxy.reader, await story.end())

    assert [item.place for item in view.response_pane.items if item.findings] == [
        "response.content.0"
    ]
    for text in await renderings(story, viewer):
        assert '{"item": "' in text.replace('\\"', '"')
        assert "upstream" in text


async def test_a_faithful_echo_of_a_broken_block_leads_to_its_response(start_story):
    story = await start_story(mode="log")
    answer = b.response(b.thinking(signature=""), b.call())
    turn = await story.play(b.opening(answer, tools=[b.STOCK]))
    refusal = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    await story.send(turn.reply(), refusal)

    view = ExchangeView(story.proxy.reader, await story.end())

    assert (view.fault["source"], view.origin.record["id"]) == ("upstream", story.ids[0])


async def test_a_conversation_gives_its_tokens_and_cost(story, viewer):
    usage = {"input_tokens": 100_000, "output_tokens": 0, "cache_read_input_tokens": 100_000}
    model = {"model": "claude-haiku-4-5"}
    id = await story.send(b.request(b.user("Hi"), **model), b.response("Hi.", usage=usage, **model))
    await story.end()

    page = await viewer.text(f"/conversations/{id}")

    assert "200,000 tokens in (50% from the cache), 0 out, $0.11" in page


async def test_pages_say_that_contents_were_dropped(story, viewer, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BODY_BYTES", 0)
    record = await stories.dropped_result(story)
    own = f"/exchanges/{record['id']}"

    for path in ("/exchanges", own, f"{own}/request", f"/conversations/{record['conversation']}"):
        assert re.search("content dropped|it was dropped", await viewer.text(path)), path


async def test_the_lists_find_calls_old_prompts_and_rejections(story, viewer):
    turn = await story.turn(
        b.request(b.user("Count the zebras."), tools=[b.STOCK]), b.response(b.call())
    )
    await story.send(b.request(b.user("Hi"), tools=[b.STOCK]), b.response("Hello.", id="msg_2"))
    refused = await story.send(turn.reply(), error(400, "No."))
    await story.end()

    calls = re.search(r'is called in <a href="([^"]+)', await viewer.text("/exchanges?q=stock"))[1]

    assert listed(await viewer.text(calls)) == story.ids[:1]
    for query in ("q=zebras", "severity=error"):
        assert listed(await viewer.text(f"/incidents?{query}")) == [refused]


async def test_a_finding_offers_the_minimal_export(story, viewer):
    page = await viewer.text(f"/exchanges/{(await stories.dropped_result(story))['id']}")

    export = await viewer.text(re.search(r'href="([^"]+)">Minimal', page)[1])

    assert ("tool-result-missing" in export, b.QUESTION in export) == (True, False)


async def test_every_link_of_a_custom_rules_finding_opens(start_story, viewer, tmp_path):
    (file := tmp_path / "acme.py").write_text(
        "from turnguard_rules import Problem, custom_rule\n"
        "@custom_rule('acme/no-tests', severity='warning')\n"
        "def no_tests(body):\n"
        "    'Test models are not allowed.'\n"
        "    yield Problem(path=('model',), message='Not approved.', hint='Use another.')\n"
    )
    story = await start_story(rule_files=[str(file)])
    id = await story.send(b.request(b.user("Hi")), b.response("Hello."))
    await story.end()

    links = set(re.findall(r'href="(/[^"#]*)', await viewer.text(f"/exchanges/{id}")))

    assert "/rules/acme/no-tests" in links
    statuses = {link: (await viewer.get(html.unescape(link))).status for link in links}
    assert {link: status for link, status in statuses.items() if status != 200} == {}


async def test_the_links_of_changed_tools_lead_to_anchors_that_exist(start_story, viewer):
    story = await start_story(mode="log")
    turn = await story.play(b.client_turn())
    id = await story.send(turn.reply(tools=[b.tool(description="New.")]), b.response("Four."))
    await story.end()
    pages = await viewer.text(f"/exchanges/{id}") + await viewer.text(f"/conversations/{id}")

    links = set(re.findall(r'href="(/[^"#]+)#([^"]+)', pages))

    assert {"tools", "changes"} <= {anchor for _, anchor in links}
    for path, anchor in links:
        assert f'id="{anchor}"' in await viewer.text(html.unescape(path)), anchor
