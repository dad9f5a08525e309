"""A value that was masked once is masked wherever else it stands."""

import base64

import orjson
import pytest

from tests.builders import (
    assistant,
    call,
    request,
    response,
    result,
    thinking,
    thread_request,
    user,
)
from tests.harness import eventually
from tests.redaction.made_up import noise
from tests.stored import everything_stored
from turnguard.testing.api import error

SECRET = "velvet" + "Otter#41"
ENV = f"DEBUG=1\nDB_PASSWORD={SECRET}\n"
READING = user("Fix the build."), assistant(call()), user(result(content=ENV))
REPEATING = (
    thinking(f"So {SECRET} it is."),
    f"I saw {SECRET}.",
    call("toolu_2", input={"a": SECRET}),
)


async def kept(proxy, answer):
    record = await proxy.stored(answer)
    return orjson.dumps([record, proxy.reader.bodies(answer.id)]).decode()


@pytest.mark.parametrize("stream", [False, True])
async def test_in_the_same_exchange(api, proxy, data_dir, stream):
    encoded = base64.b64encode(SECRET.encode()).decode()
    api.will_answer(response(f"That is {encoded}.", *REPEATING), error(400, f"Not {SECRET}."))
    body = request(*READING, system=f"Recall {SECRET}.", stream=stream)

    answers = [await proxy.post(body, headers={"user-agent": SECRET}) for _ in range(2)]

    assert all([(await kept(proxy, a)).count("[redacted:secret:") >= 5 for a in answers])
    await proxy.stop()
    stored = everything_stored(data_dir) + repr(proxy.records)
    assert (SECRET in stored, encoded in stored) == (False, False)
    assert api.received[0].body == body


async def test_in_a_message_that_was_stored_before_it_was_recognised(api, proxy):
    api.will_answer(response(call()), response("Done."))
    opening = user(f"Try {SECRET} there.")

    first = await proxy.post(request(opening))
    assert SECRET in await kept(proxy, first)
    second = await proxy.post(request(opening, *READING[1:]))

    async def is_masked():
        return SECRET not in await kept(proxy, first) + await kept(proxy, second)

    # The message is stored once for both, and is masked just after the second record is written.
    assert await eventually(is_masked)


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("is_thread", [False, True])
async def test_when_its_first_sighting_is_no_longer_sent(
    api, start_proxy, data_dir, is_thread, is_restarted
):
    proxy = await start_proxy(mode="log")
    api.will_answer(response("Read.", id="msg_1"), response("Sure.", id="msg_2"))
    api.will_answer(response(*REPEATING, id="msg_3"))
    await proxy.post(request(*READING, **({"thread": {"type": "create"}} if is_thread else {})))

    for number, (reply, words) in enumerate([("Read.", "Go on."), ("Sure.", f"({SECRET})")], 1):
        if is_restarted:
            await proxy.stop()
            proxy = await start_proxy(mode="log")
        trimmed = request(user("Earlier turns are cut."), assistant(reply), user(words))
        body = thread_request(f"msg_{number}", user(words)) if is_thread else trimmed
        answer = await proxy.post(body)

    assert (await kept(proxy, answer)).count("[redacted:secret:") >= 4
    await proxy.stop()
    assert SECRET not in everything_stored(data_dir)


async def test_a_key_stays_masked_once_it_is_rotated(api, proxy):
    old, new = noise(40, seed="old"), noise(40, seed="new")
    api.will_answer(response(call()), response("Done."))

    await proxy.post(request(user(old)), key=old)
    answer = await proxy.post(request(user(old), assistant(call()), user(result())), key=new)

    assert old not in await kept(proxy, answer)


async def test_a_result_that_is_only_the_secret_which_its_call_asked_for(api, proxy):
    api.will_answer(response("Done."))
    asking = call(input={"command": "printenv DB_PASSWORD"})

    answer = await proxy.post(request(user("Hi"), assistant(asking), user(result(content=SECRET))))

    assert SECRET not in await kept(proxy, answer)


@pytest.mark.parametrize("common", ["postgres", "development", "administrator", "5432", "python3"])
async def test_a_short_or_common_value_blanks_out_no_prose(api, proxy, common):
    api.will_answer(response(f"We have {common} here."))

    answer = await proxy.post(request(user(f"DB_PASSWORD={common}")))

    stored = await kept(proxy, answer)
    assert ("DB_PASSWORD=[redacted:" in stored, f"We have {common} here." in stored) == (True, True)


@pytest.mark.parametrize(
    "settings", [{"redact_upstream": True}, {"rule": "secret-in-request=block"}]
)
async def test_what_is_remembered_changes_no_verdict_and_no_forwarded_byte(
    api, start_proxy, settings
):
    proxy = await start_proxy(**settings)
    api.otherwise = response("Noted.")
    await proxy.stored(await proxy.post(request(*READING), key="one"))
    body = orjson.dumps(request(user(f"What is {SECRET}?")))

    answers = [await proxy.post(body, key=key) for key in ("one", "other")]

    assert [(a.status, a.rules) for a in answers] == [(200, [])] * 2
    assert [seen.data for seen in api.received[-2:]] == [body, body]
    assert [SECRET in await kept(proxy, answer) for answer in answers] == [False, True]


async def test_upstream_a_value_is_masked_from_its_first_sighting_on(api, start_proxy):
    api.otherwise = response("Noted.")
    history = user(f"Try {SECRET}."), *READING[1:], assistant("Read."), user(f"Again {SECRET}.")

    for count in (1, 3, 5):
        proxy = await start_proxy(redact_upstream=True)
        await proxy.post(request(*history[:count]))

    first, second, third = (seen.body["messages"] for seen in api.received)
    assert (third[:1], third[:3]) == (first, second)
    assert [SECRET in str(message) for message in third] == [True, False, False, False, False]


def test_check_masks_it_in_the_block_that_it_shows(cli, tmp_path):
    file = tmp_path / "request.json"
    unanswered = assistant(f"I saw {SECRET}.", call("toolu_2", input={"a": SECRET}))
    file.write_bytes(orjson.dumps(request(*READING, unanswered, user(f"And {SECRET}?"))))

    shown = cli("check", str(file)).stdout

    assert ("[redacted:secret:" in shown, SECRET in shown) == (True, False)
