import random

import pytest

from tests.builders import CACHE, STOCK, assistant, call, request, response, result, text, user
from tests.redaction.made_up import anthropic_key, media
from turnguard.base.errors import UserError
from turnguard.store.counts import REQUESTS
from turnguard.store.filter import Filter
from turnguard.store.follow import Follower
from turnguard.store.rewriting import mask_conversation

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": media()}}
OPENING = [user("Hi"), assistant(call()), user(result())]


def test_each_request_is_rebuilt_equal_to_its_redacted_original(writer, reader):
    marked = text("Hi", cache_control=CACHE)
    bodies = [
        request(user(marked), system="Be brief.", tools=[STOCK | {"cache_control": CACHE}]),
        request(*OPENING, system=[marked, text("Now.")], tools=[]),
        request(*OPENING, assistant("Four."), user(marked), assistant("Hi"), user(text("Hi"))),
        request(*OPENING[:2], user(result(content=[marked, IMAGE], cache_control=CACHE))),
        request(*OPENING[1:], system=None, tools=None),
        request(user(anthropic_key()), user(text("Hi", cache_control=None)), system=[]),
        request(*OPENING),
        request(),
        {"messages": "none"},
        ["not", "a", "request"],
    ]

    ids = [writer.write(body, response("Hi")) for body in bodies]

    for id, body in zip(ids, bodies, strict=True):
        rebuilt = reader.bodies(id)
        assert rebuilt["request"]["body"] == writer.redactor.json(body)
        assert rebuilt["response"]["body"] == response("Hi")
    assert writer.faults == []


def test_histories_that_fork_slide_and_are_edited_are_read_in_any_order(writer, reader):
    rng, histories = random.Random(1), [[user(f"Opening {n}.") for n in range(300)]]
    for number in range(60):
        history = [*rng.choice(histories[-5:]), assistant("Yes."), user(f"Turn {number}.")]
        if rng.random() < 0.3:
            start = rng.randrange(len(history))
            history[start : start + rng.randrange(9)] = [user("Cleared.")] * rng.randrange(2)
        histories.append(history)
    sent = {writer.write(request(*history)): history for history in histories}

    order = [*sent, *reversed(sent), *rng.sample(list(sent), len(sent))]
    read = [bodies["request"]["body"]["messages"] for bodies in reader.each_bodies(order)]

    assert read == [sent[id] for id in order]
    endings = reader.endings(sent, 3)
    assert {id: (e.skipped, e.messages) for id, e in endings.items()} == {
        id: (len(history) - 3, history[-3:]) for id, history in sent.items()
    }


def test_stored_contents_are_rewritten_with_their_index_entries(database, writer, reader):
    secret = "velvet" + "Otter41"
    id = writer.write(
        request(user(f"Try {secret} there."), metadata={"a": secret}), response(secret)
    )
    assert reader.ids(Filter(search=secret)) == [id]

    mask_conversation(database, "c", writer.redactor.with_credentials([secret]))

    assert str(reader.bodies(id)).count("[redacted:") == 3
    assert (reader.ids(Filter(search=secret)), reader.ids(Filter(search="there"))) == ([], [id])


def test_a_batch_that_is_written_twice_is_counted_once(writer, reader):
    for _ in range(2):
        writer.write(request(user("Hi")), id="a")

    assert [row["requests"] for row in reader.counts(REQUESTS, Filter(), ["tag"])] == [1]


def test_a_record_is_kept_without_its_contents_when_redaction_fails(writer, reader):
    writer.redactor = None

    id = writer.write(request(user(anthropic_key())))

    assert (reader.get(id)["contents_lost"], reader.bodies(id), len(writer.faults)) == (
        "dropped",
        None,
        1,
    )


def test_an_exchange_is_found_by_a_unique_prefix(writer, reader):
    with pytest.raises(UserError, match="no exchanges yet"):
        reader.find("ab")
    for id in ("abc1", "abc2", "abd0"):
        writer.write(request(), id=id)

    assert reader.find("ABD")["id"] == "abd0"
    with pytest.raises(UserError, match="abc1, abc2"):
        reader.find("abc")
    for unknown in ("f", "", "ab%", "\0"):
        with pytest.raises(UserError, match="no exchange starts with"):
            reader.find(unknown)


def test_a_follower_gives_each_new_exchange_once(writer, reader):
    writer.write(request())
    follower = Follower(reader, Filter())
    began_long_ago = writer.write(request(), age=600)

    assert [record["id"] for record in follower.poll()] == [began_long_ago]
    assert follower.poll() == []
