"""What is kept when the recorder falls behind."""

import threading

from tests.builders import assistant, client_turn, request, response, sse, user
from tests.wire import streamed
from turnguard.recorder import client
from turnguard.recorder.process import record


def launching_at(may_start):
    def launch(pipe):
        threading.Thread(target=lambda: may_start.wait() and record(pipe), daemon=True).start()
        return lambda: None

    return {"launch": launch}


async def test_healthy_exchanges_are_dropped_before_broken_ones(api, start_proxy, monkeypatch):
    monkeypatch.setattr(client, "MAX_WAITING_HEALTHY", 1)
    proxy = await start_proxy(mode="log", wiring=launching_at(may_start := threading.Event()))
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    api.will_answer(*[response("Hello.")] * 3, streamed(sse([overloaded])))
    first, _ = [await proxy.post(request(user("Hi."))) for _ in range(2)]
    broken = await proxy.post(client_turn().reply("No result."))
    failed = await proxy.post(request(user("Hi."), stream=True))
    may_start.set()
    await proxy.stop()

    assert [each["id"] for each in proxy.records] == [first.id, broken.id, failed.id]


async def test_a_backlog_drops_new_histories_and_keeps_follow_ups(api, start_proxy, monkeypatch):
    monkeypatch.setattr(client, "MAX_WAITING_BYTES", 3 << 20)
    proxy = await start_proxy(mode="log", wiring=launching_at(may_start := threading.Event()))
    known, new = (user(words * 500_000) for words in ("One. ", "Two. "))
    follow_up = request(known, assistant("Hello."), user("Go on."))
    api.will_answer(*[response("Hello.")] * 3)
    answers = [await proxy.post(body) for body in (request(known), request(new), follow_up)]
    may_start.set()

    records = [await proxy.stored(answer) for answer in answers]

    assert [record.get("contents_lost") for record in records] == [None, "dropped", None]
    assert proxy.reader.bodies(answers[2].id)["request"]["body"] == follow_up
