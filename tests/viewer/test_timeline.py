import pytest

from tests import builders as b
from tests.viewer import stories
from turnguard.explain import timeline
from turnguard.explain.timeline import Timeline
from turnguard.render.html.lanes import LANES, Lanes
from turnguard.store.reader import Reader
from turnguard.testing.api import error


async def timeline_of(story):
    return Timeline(story.proxy.reader, (await story.end())["conversation"])


async def steps_of(story):
    return (await timeline_of(story)).page_from(0).steps


def states(items):
    return [(item.block.id, item.state) for item in items]


async def test_retries_fold_and_the_unanswered_call_stands_out(story):
    await stories.dropped_result(story, tries=3)

    asked, tried = await steps_of(story)

    assert [record["id"] for record in tried.tries] == story.ids[1:]
    assert states(asked.received) == [("toolu_1", "answered"), ("toolu_2", "unanswered")]
    assert states(tried.sent) == [("toolu_1", ""), ("toolu_2", "missing")]
    assert not tried.is_fork


@pytest.mark.parametrize("on_thread", [False, True])
async def test_a_server_call_is_joined_to_its_result_two_responses_later(story, on_thread):
    reply = b.Exchange.reply_on_thread if on_thread else b.Exchange.reply
    turn = await story.play(b.programmatic_turn())
    more = b.response(b.code_call("toolu_2"), id="msg_2", container=b.CONTAINER)
    turn = await story.turn(reply(turn), more)
    assert states((await steps_of(story))[0].received)[0] == ("srvtoolu_1", "open")

    await story.turn(reply(turn), b.response(b.code_result(), id="msg_3"))
    first, second, third = steps = await steps_of(story)

    assert first.received[0].results == third.received
    assert [step.is_thread for step in steps] == [False, on_thread, on_thread]
    lanes = Lanes(steps)
    assert lanes.at(first.received[0]) == ["lane0 start"]
    assert lanes.at(second.sent[0]) == ["lane0 through", "lane1 end"]
    assert lanes.at(third.received[0]) == ["lane0 end"]


async def test_a_fork_is_named_and_a_reused_id_joins_its_own_parent(story):
    root = await story.play(b.client_turn())
    await story.turn(root.reply(), b.response("Again.", b.call(), id="msg_2"))
    await story.turn(root.reply(b.result(content="5")), b.response("Five.", id="msg_3"))

    first, second, fork = await steps_of(story)

    assert (second.is_fork, fork.is_fork, fork.parent_number) == (False, True, 1)
    assert first.received[0].results == second.sent + fork.sent
    assert second.received[1].state == "waiting"


async def test_results_split_over_many_messages_are_all_joined(start_story):
    story = await start_story(mode="log")
    ids = [f"toolu_{n}" for n in range(LANES + timeline.USUAL_TAIL)]
    turn = await story.play(b.client_turn(*ids))
    request = turn.reply()
    request["messages"][-1:] = map(b.user, turn.results)
    await story.send(request, b.response("Done.", id="msg_2"))

    steps = await steps_of(story)

    assert states(steps[0].received) == [(id, "answered") for id in ids]
    assert len(Lanes(steps).at(steps[1])) == LANES + 1


@pytest.mark.parametrize("calls", [9, 70])
async def test_every_parallel_call_has_a_line_and_a_missing_one_its_own(story, calls):
    turn = await story.play(b.client_turn(*(f"toolu_{n}" for n in range(calls))))
    await story.send(turn.reply(*turn.results[:-1]))
    asked, tried = steps = await steps_of(story)

    lanes = Lanes(steps)

    for items, shape in ((asked.received, "start"), (tried.sent, "end")):
        *healthy, last = lanes.shown(items)
        assert len(healthy) >= 8
        assert all(any(piece.endswith(shape) for piece in lanes.at(item)) for item in healthy)
        assert last.block.id == f"toolu_{calls - 1}"
        assert f"lane{LANES + 1} missing {shape}" in lanes.at(last)


async def test_only_identical_requests_are_tries_of_one_step(story):
    turn = await story.turn(b.request(b.user("Hi")), b.response("Hello."))
    for question in ("One?", "Two?", "Three?", "Three?"):
        await story.send(turn.reply(question), error(529, "Overloaded"))

    assert [len(step.tries) for step in await steps_of(story)] == [1, 1, 1, 2]


async def test_a_call_that_is_answered_before_a_prefill_has_its_result(story):
    request = (await story.play(b.client_turn())).reply()
    request["messages"].append(b.assistant("There are"))
    await story.send(request, b.response(" four.", id="msg_2"))

    asked, prefilled = await steps_of(story)

    assert states(asked.received) == [("toolu_1", "answered")]
    assert [item.text for item in prefilled.sent] == ["4", "There are"]


async def test_a_call_that_follows_a_prefill_has_its_result(story):
    first = b.request(b.user(b.QUESTION), b.assistant("Let me"), tools=[b.STOCK])
    await story.send(first, b.response(" look.", b.call()))
    history = [b.user(b.QUESTION), b.assistant("Let me look.", b.call()), b.user(b.result())]
    await story.send(first | {"messages": history}, b.response("Four.", id="msg_2"))

    asked, _ = await steps_of(story)

    assert asked.received[1].state == "answered"


async def test_pages_cover_a_conversation_and_rebuild_no_history(story, monkeypatch):
    monkeypatch.setattr(timeline, "STEPS_PER_PAGE", 5)
    monkeypatch.setattr(Reader, "bodies", lambda *_: pytest.fail("a history was rebuilt"))
    await stories.long_loop(story, 12)
    conversation = await timeline_of(story)

    pages = [conversation.page_from(0)]
    while pages[-1].next:
        pages.append(conversation.page_from(conversation.positions[pages[-1].next]))

    steps = [step for page in pages for step in page.steps]
    assert [len(page.steps) for page in pages] == [5, 5, 2]
    assert [[item.place for item in step.sent] for step in steps[1:]] == [
        [f"messages.{2 * n}.content.0"] for n in range(1, 12)
    ]
    assert [step.received[0].state for step in steps] == ["answered"] * 11 + ["waiting"]
    assert all(step.sent[0].call for step in steps[1:])
    assert [step.number for step in conversation.page_before(10).steps] == [6, 7, 8, 9, 10]
    assert 9 in [step.number for step in conversation.page_at(8).steps]


async def test_a_server_call_that_closes_pages_later_is_not_called_open(story, monkeypatch):
    monkeypatch.setattr(timeline, "STEPS_PER_PAGE", 2)
    await stories.long_running_code(story)

    code = (await steps_of(story))[0].received[0]

    assert [result.exchange for result in code.results] == story.ids[-1:]


async def test_without_content_no_call_is_said_to_lack_its_result(start_story):
    story = await start_story(store_content=False)
    await stories.long_loop(story, 2)

    assert [states(step.received) for step in await steps_of(story)] == [
        [("toolu_0", "")],
        [("toolu_1", "")],
    ]
