import random

import orjson
import pytest

from tests.builders import CACHE, assistant, call, request, response, result, tool, user
from tests.stored import bytes_on_disk

pytestmark = pytest.mark.slow

WORDS = [f"{stem}{ending}" for stem in ("lamp", "chair", "desk", "shelf") for ending in range(500)]


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words))


async def test_200_turns_take_a_thirty_fifth_of_their_traffic_and_are_all_rebuilt(
    api, proxy, data_dir
):
    rng, history, sent = random.Random(1), [user("Count the stock.")], {}
    tools = [tool(f"tool_{number}", description=prose(rng, 20)) for number in range(10)]
    for number in range(200):
        id = f"toolu_01{rng.randbytes(11).hex()}"
        reply = response(prose(rng, 15), call(id, "tool_1"), id=f"msg_{number}")
        api.will_answer(reply)
        # As agents do, it marks only its newest message for caching.
        newest = (
            user(history[-1]["content"][0] | {"cache_control": CACHE}) if number else history[0]
        )
        body = orjson.dumps(request(*history[:-1], newest, tools=tools, system="Be brief."))
        sent[(await proxy.post(body)).id] = body
        history += [assistant(*reply["content"]), user(result(id, prose(rng, 150)))]
    await proxy.stop()

    assert bytes_on_disk(data_dir) <= sum(map(len, sent.values())) / 35
    for id, body in sent.items():
        assert proxy.reader.bodies(id)["request"]["body"] == orjson.loads(body)


async def test_token_counts_share_their_history_too(api, proxy, data_dir):
    rng, history, api.otherwise = random.Random(1), [], {"input_tokens": 1}
    for _ in range(100):
        history += [user(prose(rng, 150)), assistant("Noted.")]
        await proxy.post(request(*history), "/v1/messages/count_tokens")
    await proxy.stop()

    assert bytes_on_disk(data_dir) < 3.5 * len(orjson.dumps(history))
