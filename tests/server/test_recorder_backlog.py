"""What is kept when the recorder falls behind."""

import threading

from tests.builders import client_turn, request, response, sse, user
from tests.wire import streamed
from turnguard.recorder import client
from turnguard.recorder.process import record


async def test_healthy_exchanges_are_dropped_before_broken_ones(api, start_proxy, monkeypatch):
    monkeypatch.setattr(client, "MAX_WAITING_HEALTHY", 1)
    may_start = threading.Event()

    def launch_late(pipe):
        threading.Thread(target=lambda: may_start.wait() and record(pipe), daemon=True).start()
        return lambda: None

    proxy = await start_proxy(mode="log", wiring={"launch": launch_late})
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    api.will_answer(*[response("Hello.")] * 3, streamed(sse([overloaded])))
    first, _ = [await proxy.post(request(user("Hi."))) for _ in range(2)]
    broken = await proxy.post(client_turn().reply("No result."))
    failed = await proxy.post(request(user("Hi."), stream=True))
    may_start.set()
    await proxy.stop()

    assert [each["id"] for each in proxy.records] == [first.id, broken.id, failed.id]
