"""`show`, the exchange's page and both exports say the same."""

import html
import io
import re

import pytest

from tests import builders as b
from tests.viewer import stories
from tests.wire import raw_upstream, streamed
from turnguard.explain.exchange_view import ExchangeView
from turnguard.render.terminal.screen import Screen
from turnguard.render.terminal.show import print_exchange_view
from turnguard.testing.api import error

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
BEGUN = list(b.events(b.response("Four lamps.")))[:3]


@pytest.fixture
async def story(start_story):
    return await start_story(mode="log")


def plain(text):
    return " ".join(text.replace("`", "").split())


async def renderings(story, viewer, record=None):
    """As plain text: the terminal, Markdown, the HTML export and the page."""
    record = record or await story.end()
    out = io.StringIO()
    print_exchange_view(Screen(out), ExchangeView(story.proxy.reader, record), {})
    _, markdown, export = [await viewer.text(path) for path in viewer.exports_of(record)]
    pages = export.partition("<main>")[2], await viewer.text(f"/exchanges/{record['id']}")
    texts = [html.unescape(re.sub("<[^>]+>", "", page)) for page in pages]
    return [plain(text) for text in (out.getvalue(), markdown, *texts)]


@pytest.mark.parametrize(
    ("answer", "headline"),
    [
        (error(529, "Overloaded"), "The API is overloaded (529)"),
        (streamed(b.sse([*BEGUN, OVERLOADED])), "The API sent an error inside the stream"),
        (streamed(b.sse(BEGUN)), "The response broke off"),
    ],
)
async def test_a_harmless_note_does_not_hide_a_failure(story, viewer, answer, headline):
    turn = await story.turn(b.request(b.user("Hi")), b.response("Let me look.", b.call()))
    await story.send(turn.reply(echo=[b.call()]), answer)
    (note,) = (f for f in (await story.end())["findings"] if f["severity"] == "note")

    for text in await renderings(story, viewer):
        assert text.index(headline) < text.index(note["rule"])
        assert "answered 200" not in text
    assert headline in await viewer.text("/exchanges")


async def test_a_failure_without_a_place_still_shows_where_a_note_points(story):
    turn = await story.turn(b.request(b.user("Hi")), b.response("Let me look.", b.call()))
    await story.send(turn.reply(echo=[b.call()]), error(500, "Internal server error"))

    view = ExchangeView(story.proxy.reader, await story.end())

    assert view.fault is None
    assert [item.owner for item in view.request_pane.items] == ["messages.1", "messages.2"]


async def test_our_own_502_is_not_the_apis_answer(start_story, viewer):
    async def hang_up(*_):
        pass

    async with raw_upstream(hang_up) as url:
        story = await start_story(upstream=url)
        for question in ("One?", "Two?", "Three?"):
            await story.send(b.request(b.user(question)))
        texts = [*await renderings(story, viewer), incidents := await viewer.text("/incidents")]

    assert "1 incident<" in incidents
    for text in texts:
        assert "No answer came from the upstream" in text
        assert "API answered" not in text


async def test_a_rejection_opens_on_its_place_as_a_finding_does(story, viewer):
    talk = [say(f"Line {n}.") for n, say in enumerate([b.user, b.assistant] * 20)]
    talk[4] = b.user(b.text("Fine."), b.text("Line 4.", colour="red"))
    refusal = error(400, "messages.4.content.1.text.colour: Extra inputs are not permitted")
    await story.send(b.request(*talk, b.user("Well?")), refusal)
    record = await story.end()
    view = ExchangeView(story.proxy.reader, record)

    assert [item.place for item in view.request_pane.items if item.findings] == [
        "messages.4.content.1"
    ]
    for text in await renderings(story, viewer):
        opening = text.partition("The conversation")[0]
        assert opening.count(plain(record["rejection"]["cause"])) == 1
        assert plain(record["rejection"]["hint"]) in opening
        assert 'colour: "red"' in opening
        assert "Line 39." not in opening


async def test_the_origin_comes_before_the_blocks(story, viewer):
    record = await stories.edited_loop(story, edit_at=4)

    for text in await renderings(story, viewer):
        origin = text.index(f"It began in request 5 ({story.ids[4][:8]})")
        assert origin < text.index("[cleared]") < text.index("This request")
    document = (await viewer.get(f"/exchanges/{record['id']}/json")).json
    assert document["rejection"]["origin"]["exchange"] == story.ids[4]


async def test_a_cache_miss_is_told_everywhere_and_marked_on_the_timeline(story, viewer):
    def system(time):
        return [b.text(f"It is {time}.", cache_control=b.CACHE)]

    usage = {"input_tokens": 4, "cache_creation_input_tokens": 5000, "cache_read_input_tokens": 0}
    first = b.opening(b.response(b.call(), usage=usage), tools=[b.STOCK], system=system("10:00"))
    turn = await story.play(first)
    await story.send(turn.reply(system=system("10:01")), b.response("4", id="msg_2", usage=usage))

    for text in await renderings(story, viewer):
        assert "5,000 tokens written again, at system.0" in text
    timeline = await viewer.text(f"/conversations/{story.ids[0]}")
    assert [timeline.count(f">{mark}<") for mark in ("cache miss", "edited history")] == [1, 1]


async def test_a_resolved_server_call_is_nowhere_called_open(story, viewer):
    turn = await story.play(b.mixed_turn())
    turn = await story.turn(turn.reply(), b.response(b.server_result(), "Four.", id="msg_2"))
    request = turn.reply("Thanks.")
    request["messages"][2] = b.user(b.result(), b.result())
    await story.send(request, error(400, "No."))
    await story.end()

    for id in story.ids:
        texts = await renderings(story, viewer, story.proxy.reader.get(id))
        for text in [*texts, await viewer.text(f"/exchanges/{id}/request")]:
            assert "srvtoolu_1" in text
            assert "still open" not in text


async def test_a_prefill_is_shown_after_the_turn_that_it_follows(story):
    request = (await story.play(b.client_turn())).reply()
    request["messages"].append(b.assistant("There are"))
    await story.send(request, b.response(" four.", id="msg_2"))

    view = ExchangeView(story.proxy.reader, await story.end())

    assert [item.state for item in view.prior_pane.items] == ["answered"]
    assert [item.text for item in view.request_pane.items] == ["4", "There are"]


async def test_a_repaired_request_lists_its_edits(start_story, viewer):
    story = await start_story(mode="repair")
    turn = await story.play(b.client_turn())
    await story.send(turn.reply("Here:", b.result()), b.response("Four.", id="msg_2"))
    (edit,) = (await story.end())["edits"]

    for text in await renderings(story, viewer):
        assert plain(edit["summary"]) in text
