import orjson

from tests import builders as b
from tests.builders import STOCK, WEB_SEARCH, assistant, mixed_turn, request, response, user
from tests.harness import json_lines
from tests.viewer.stories import Story, edited_loop
from turnguard.explain import selection
from turnguard.render.jsonl import selected


async def test_a_long_conversation_is_cut_to_what_reproduces_its_finding(api, proxy, cli):
    history, ids = [user("Count the lamps. " * 30_000)], []
    for number in range(20):
        api.will_answer(response(f"Reply {number}."))
        ids.append((await proxy.post(request(*history))).id)
        history += [assistant(f"Reply {number}."), user("Go on.")]
    turn = mixed_turn(messages=history)
    api.will_answer(turn.response)
    ids.append((await proxy.post(turn.request)).id)
    ids.append(
        (await proxy.post(turn.reply(tools=[WEB_SEARCH, STOCK | {"description": "New."}]))).id
    )
    await proxy.stop()

    def exported(done):
        return [exchange["record"]["id"] for exchange in orjson.loads(done.stdout)["exchanges"]]

    cut = cli("export", ids[-1])

    assert exported(cut) == ids[-2:]
    assert "2 of the conversation's 22 exchanges" in cut.stderr
    checked = json_lines(cli("check", "--json", "-", input=cut.stdout).stdout)
    assert [finding["rule"] for finding in checked[-1]["findings"]] == ["tools-changed"]
    assert exported(cli("export", ids[0])) == [ids[0], *ids[-2:]]
    assert exported(cli("export", ids[-1], "--whole")) == ids


async def test_a_reduced_export_holds_the_request_that_began_the_fault(api, proxy, monkeypatch):
    monkeypatch.setattr(selection, "MAX_BYTES", 4000)
    record = await edited_loop(story := Story(api, proxy))

    export = b"".join(selected(proxy.reader, selection.select(proxy.reader, record)))

    records = [exchange["record"] for exchange in orjson.loads(export)["exchanges"]]
    assert [r["id"] for r in records] == story.ids[3:5] + story.ids[-2:]
    assert records[-1]["rejection"]["origin"]["exchange"] == story.ids[4]


async def test_a_server_call_that_stays_open_does_not_undo_the_limit(api, proxy, monkeypatch):
    monkeypatch.setattr(selection, "MAX_BYTES", 20_000)
    story = Story(api, proxy)
    turn = await story.play(b.programmatic_turn())
    for n in range(2, 20):
        answer = response(b.code_call(f"toolu_{n}"), id=f"msg_{n}", container=b.CONTAINER)
        turn = await story.turn(turn.reply(b.result(f"toolu_{n - 1}")), answer)

    chosen = selection.select(proxy.reader, await story.end())

    assert 2 < len(chosen.ids) < 10
    assert chosen.ids == story.ids[-len(chosen.ids) :]
    assert "may be too few to reproduce it" in chosen.note
