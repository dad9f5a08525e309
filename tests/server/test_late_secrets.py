"""A value that is recognised late, or on another replica, is in nothing that is kept or shown."""

import sqlite3

import orjson
import pytest
from sqlalchemy.exc import OperationalError

from tests.builders import assistant, call, request, response, result, thinking, tool, user
from tests.harness import eventually
from tests.redaction.made_up import noise
from tests.stored import everything_stored
from turnguard.recorder.recording import Recording
from turnguard.store import late_secrets
from turnguard.store.archive import Archive
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard.store.turn_index import TurnIndex
from turnguard.testing.api import error

SECRET = "velvet" + "Otter41"
NAMING = user(result(content=f"DB_PASSWORD={SECRET}"))
READING = user("Fix the build."), assistant(call()), NAMING


def shown(proxy):
    records = list(proxy.reader.every(Filter()))
    return orjson.dumps([records, [proxy.reader.bodies(r["id"]) for r in records]]).decode()


def trimmed(reply, words):
    return request(user("Earlier turns are cut."), assistant(reply), user(words))


def unreachable(*_):
    raise OperationalError("", {}, sqlite3.OperationalError("The store is away."))


async def test_everything_that_was_stored_before_is_rewritten(api, start_proxy, store, data_dir):
    proxy = await start_proxy(**store)
    marked = {"type": "text", "text": f"Try{SECRET}.", "cache_control": {"note": SECRET}}
    reply = thinking(f"So {SECRET} it is."), call()
    api.will_answer(error(400, f"Not {SECRET}."), response(*reply), response("Done."))
    await proxy.post(
        request(user(f"Is it {SECRET}?")), key="another", headers={"x-turnguard-tag": SECRET}
    )
    await proxy.stored(await proxy.post(request(user(marked), metadata={"user_id": SECRET})))
    assert proxy.reader.count(Filter(search=SECRET)) == 2

    await proxy.post(request(user(marked), assistant(*reply), NAMING))

    await eventually(lambda: SECRET not in shown(proxy))
    assert proxy.reader.count(Filter(search=SECRET)) == 0
    assert proxy.reader.count(Filter(search="So redacted")) == 1
    if not store:
        await eventually(lambda: SECRET.lower() not in everything_stored(data_dir).lower())


@pytest.mark.parametrize("secret", [SECRET, "acme_live_" + noise(24)])
async def test_our_masking_is_no_edit_in_a_diff_or_an_export(api, proxy, cli, tmp_path, secret):
    opening, reply = user(f"Try {secret}."), (thinking(f"So {secret} it is."), call())
    api.will_answer(response(*reply), response("Done."))
    first = await proxy.post(request(opening))
    await proxy.stored(first)
    naming = user(result(content=f"DB_PASSWORD={secret}"))
    second = await proxy.post(request(opening, assistant(*reply), naming))
    await proxy.stop()

    exported = cli("export", second.id, "--format", "jsonl").stdout
    (tmp_path / "export.jsonl").write_text(exported)
    checked = cli("check", str(tmp_path / "export.jsonl")).stdout

    earlier, later = (proxy.reader.bodies(answer.id) for answer in (first, second))
    sent = later["request"]["body"]["messages"]
    assert sent[0] == earlier["request"]["body"]["messages"][0]
    assert sent[1]["content"] == earlier["response"]["body"]["content"]
    assert (secret[-8:] in exported, "[redacted:" in exported) == (False, True)
    assert ("Checked 2 requests" in checked, "thinking-changed" in checked) == (True, False)


async def test_another_callers_conversation_stays_masked_as_it_goes_on(api, proxy):
    api.will_answer(response(f"{SECRET}, then."), response("Read."), response(f"{SECRET} again."))
    await proxy.stored(await proxy.post(request(user("Hi")), key="another"))
    await proxy.stored(await proxy.post(request(*READING)))

    history = user("Hi"), assistant(f"{SECRET}, then."), user("Go on.")
    await proxy.stored(await proxy.post(request(*history), key="another"))

    assert SECRET not in shown(proxy)


@pytest.fixture
async def replicas(api, start_proxy, postgres):
    settings = {"store": postgres.new_database(), "secret": "shared", "mode": "log"}
    api.will_answer(response("Read."), response(f"I saw {SECRET}."), response(f"Yes, {SECRET}."))
    return await start_proxy(**settings), await start_proxy(**settings)


async def two_more_turns(proxy):
    second = await proxy.post(trimmed("Read.", "Go on."))
    await proxy.record(second)
    return second, await proxy.post(trimmed(f"I saw {SECRET}.", "Sure?"))


async def test_a_turn_whose_parent_cannot_be_read_waits_and_so_do_later_ones(replicas, monkeypatch):
    one, other = replicas
    await one.stored(await one.post(request(*READING)))

    with monkeypatch.context() as outage:
        outage.setattr(Reader, "get", unreachable)
        answers = await two_more_turns(other)
        await other.record(answers[1])

    await other.stored(answers[1])
    assert SECRET not in shown(other)
    assert all(other.reader.bodies(answer.id) for answer in answers)


async def test_a_turn_that_could_not_be_linked_is_masked_with_all_stored_fingerprints(replicas):
    one, other = replicas
    await one.stored(await one.post(request(*READING)))

    second = await other.post(trimmed("A reply that the store never got.", "Go on."))
    third = await other.post(trimmed(f"I saw {SECRET}.", "Sure?"))

    await other.stored(third)
    assert (await other.stored(second))["link"] == "none"
    assert (SECRET in shown(other), "Yes, [redacted:" in shown(other)) == (False, True)


@pytest.mark.parametrize("is_lost", [False, True])
async def test_a_parent_that_another_replica_has_not_stored_yet(replicas, monkeypatch, is_lost):
    one, other = replicas
    write, stalled = Archive.write, [True]

    def stalling(archive, entries, more):
        if stalled and entries[0].record["parent"] is None:
            unreachable()
        write(archive, entries, more)

    monkeypatch.setattr(Archive, "write", stalling)
    monkeypatch.setattr(late_secrets, "HOLD_SECONDS", 0.2 if is_lost else 30)
    await one.post(request(*READING))
    second, third = await two_more_turns(other)
    await (other.stored(second) if is_lost else other.record(third))
    stalled.clear()

    await other.stored(third)
    await eventually(lambda: other.reader.count(Filter()) == 3 and SECRET not in shown(other))
    assert (other.reader.bodies(second.id) is None) is is_lost


async def test_the_record_of_an_exchange_whose_bodies_were_dropped(api, proxy, monkeypatch):
    of = Recording.of
    monkeypatch.setattr(Recording, "of", lambda self, job: of(self, job._replace(bodies=None)))
    api.will_answer(error(400, f"messages.2.content.0: {SECRET} is not valid for toolu_1."))

    record = await proxy.record(await proxy.post(request(*READING)))

    assert SECRET not in str(record)
    assert record["api_error"].endswith("] is not valid for toolu_1.")


async def test_a_random_id_links_and_a_secret_name_is_in_no_turn(api, proxy, data_dir):
    id, tools = noise(32), [tool(SECRET), tool()]
    api.will_answer(response(call(id)), response(call("toolu_2", SECRET)))
    await proxy.post(request(user("Hi"), tools=tools[1:]))

    naming = user(result(id, content=f"DB_PASSWORD={SECRET}"))
    answer = await proxy.post(request(user("Hi"), assistant(call(id)), naming, tools=tools))

    record = await proxy.stored(answer)
    assert (record["link"], proxy.records[0]["calls"][0]["id"]) == ("exact", id)
    await proxy.stop()
    assert SECRET not in everything_stored(data_dir)


async def test_many_calls_do_not_keep_the_tools_from_being_searched(api, proxy, monkeypatch):
    saved, save = [], TurnIndex.save
    monkeypatch.setattr(TurnIndex, "save", lambda *given: saved.append(given[1]) or save(*given))
    api.will_answer(response(*(call(f"lookup_{number}") for number in range(70))))

    body = request(user(f"DB_PASSWORD={SECRET}"), tools=[tool(SECRET), tool()])
    await proxy.stored(await proxy.post(body))

    assert [candidate.turn.tools for candidate in saved] == [None]
