"""When, and on which thread, the proxy runs the pipeline's steps."""

import threading

import pytest

from tests import builders as b
from turnguard.pipeline.steps import Pipeline
from turnguard.server import checks
from turnguard.server.checks import Checks

CODE = b.programmatic_turn()


@pytest.mark.parametrize(
    ("content", "is_on_the_loop"),
    [
        ("word " * 200_000, True),
        ("word " * 500_000, False),
        ([b.text("a")] * checks.MAX_NEW_VALUES, False),
    ],
    ids=["a long history", "a huge one", "many small blocks"],
)
async def test_only_a_body_that_is_slow_to_parse_gets_a_thread(
    api, proxy, monkeypatch, content, is_on_the_loop
):
    threads, parse, api.otherwise = [], Pipeline.parse, b.response("Four.")
    monkeypatch.setattr(
        Pipeline, "parse", lambda *step: threads.append(threading.get_ident()) or parse(*step)
    )

    await proxy.post(b.request({"role": "user", "content": content}, b.assistant("Yes?")))

    assert [thread == threading.get_ident() for thread in threads] == [is_on_the_loop]


@pytest.mark.parametrize(
    ("turn", "is_open"),
    [
        (b.client_turn(), False),
        (b.mixed_turn(), True),
        (b.paused_turn(), True),
        (b.opening(b.response("Four.", container=b.CONTAINER)), True),
        (b.opening(b.response("Four."), container=b.CONTAINER), True),
        (b.Exchange(CODE.reply(container=None), b.response(b.code_call("toolu_2"))), True),
    ],
)
async def test_a_turn_that_leaves_work_open_is_stored_before_its_reply_ends(
    api, start_proxy, monkeypatch, turn, is_open
):
    proxy, seen, of_response = await start_proxy(mode="log"), [], Checks.of_response

    async def observed(self, exchange):
        has_ended = exchange.total_seconds > 0
        await of_response(self, exchange)
        saved = exchange.answered.candidate.turn
        seen.append((not has_ended, bool(saved.open_calls or saved.container_id)))

    monkeypatch.setattr(Checks, "of_response", observed)
    api.will_answer(turn.response)
    await proxy.record(await proxy.post(turn.request))

    assert seen == [(is_open, is_open)]
