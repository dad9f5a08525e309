"""The terminal, the pages and the exports say the same of one exchange."""

import io

import pytest
from aiohttp import web

from tests import builders as b
from turnguard.explain.exchange_view import ExchangeView
from turnguard.render.terminal.screen import Screen
from turnguard.render.terminal.show import print_exchange_view
from turnguard.testing.api import error

QUESTION = b.request(b.user("Hello."))


@pytest.fixture
def accounts(story, viewer):
    async def of_the_last_exchange():
        await story.proxy.stop()
        record, shown = story.proxy.records[-1], io.StringIO()
        print_exchange_view(Screen(shown), ExchangeView(story.proxy.reader, record), {})
        pages = [f"/exchanges/{record['id']}", *viewer.exports_of(record)[1:]]
        texts = [(await viewer.text(page)).replace("&#39;", "'") for page in pages]
        return [shown.getvalue(), *texts]

    return of_the_last_exchange


async def test_an_unchecked_request_does_not_pass_for_a_healthy_one(story, viewer, accounts):
    story.api.will_answer(web.json_response({}))
    await story.proxy.post(QUESTION, path="/v1/chat/completions")

    for text in [*await accounts(), await viewer.text("/exchanges")]:
        assert ("not checked" in text, "no findings" in text) == (True, False)


async def test_a_batch_is_not_called_unchecked(story, accounts):
    story.api.will_answer(web.json_response({}))
    batch = {"requests": [{"custom_id": "a", "params": b.request(b.user(b.result()))}]}
    await story.proxy.post(batch, path="/v1/messages/batches")

    for text in await accounts():
        assert ("tool-result-orphan" in text, "not checked" in text) == (True, False)


async def test_our_own_error_is_not_given_as_the_apis(story, accounts):
    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    await story.send(QUESTION, hang_up)

    for text in await accounts():
        assert ("turnguard's answer" in text, "API's answer" in text) == (True, False)


async def test_the_apis_words_are_not_repeated_in_the_cause(story, accounts):
    await story.send(QUESTION, error(400, "Your credit balance is too low."))

    for text in await accounts():
        assert ("balance is too low" in text, "The API said" in text) == (True, False)


async def test_dropped_messages_are_given_as_what_they_said(story, accounts):
    answer = b.response(b.thinking(signature="Eq0" * 100), b.call())
    turn = await story.play(b.opening(answer, tools=[b.STOCK]))
    turn = await story.turn(turn.reply(), b.response(b.call("toolu_2"), id="msg_2"))
    await story.send(b.request(*turn.reply()["messages"][2:], tools=[b.STOCK]))

    for text in await accounts():
        assert ("messages.1 assistant thinking" in text, "Eq0" * 20 in text) == (True, False)


async def test_a_cache_miss_is_marked_on_the_exchanges_line(story, viewer, accounts):
    cold = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 4000}
    fields = {"system": "Be brief.", "cache_control": b.CACHE}
    turn = await story.play(b.opening(b.response(b.call(), usage=cold), **fields))
    await story.send(turn.reply(system="Be kind."), b.response("Four.", usage=cold))

    shown, *_ = await accounts()

    assert "cache miss" in shown.splitlines()[0]
    assert "cache miss" in await viewer.text("/exchanges")


async def test_a_conversation_opens_by_the_short_id_that_the_log_prints(story, viewer):
    await story.send(QUESTION, b.response("Four."))
    record = await story.end()

    assert "Four." in await viewer.text(f"/conversations/{record['conversation'][:8]}")
