import re

import pytest
from markdown_it import MarkdownIt

from tests import builders as b
from tests.harness import json_lines
from tests.redaction.made_up import SECRETS
from tests.shared_data import reported_cases
from tests.viewer import stories
from turnguard.base.output import escape_controls
from turnguard.explain import selection
from turnguard.explain.selection import select
from turnguard.render.exports import FORMATS
from turnguard.render.markdown import fenced
from turnguard.store.filter import Filter
from turnguard.testing.api import error


def exported(story, record, form):
    reader = story.proxy.reader
    return b"".join(FORMATS[form].write(reader, select(reader, record, whole=True))).decode()


def told(records):
    keys = ("rule", "severity", "path", "message", "hint")
    return [[[found[key] for key in keys] for found in record["findings"]] for record in records]


def assert_check_agrees(cli, story, records):
    exports = "".join(exported(story, record, "jsonl") for record in records)
    members = (Filter(conversation=record["conversation"]) for record in records)
    live = [member for where in members for member in story.proxy.reader.every(where)]

    checked = cli("check", "--json", "-", input=exports)

    assert checked.stderr == ""
    assert told(json_lines(checked.stdout)) == told(live)
    assert any(told(live))


async def test_check_reads_an_export_to_the_same_findings(story, cli):
    records = [await stories.dropped_result(story, tries=2)]
    story.api.will_answer(error(400, "Not JSON."))
    await story.send(b"{nope")
    records.append(await story.end())

    assert_check_agrees(cli, story, records)


async def test_check_agrees_on_a_thread(story, cli):
    turn = await story.play(b.mixed_turn(thread={"type": "create"}))
    await story.send(turn.reply_on_thread(b.result(), "Be brief."))
    record = await story.end()

    assert [finding["rule"] for finding in record["findings"]] == ["sibling-text"]
    assert_check_agrees(cli, story, [record])


async def test_check_agrees_on_a_secret_that_the_export_no_longer_holds(story, cli):
    turn = await story.play(b.client_turn())
    leak = b.result(content=SECRETS["github-token"])
    await story.send(turn.reply(leak), b.response("Done.", id="msg_2"))
    record = await story.end()

    assert [finding["rule"] for finding in record["findings"]] == ["secret-in-request"]
    assert_check_agrees(cli, story, [record])


async def test_check_agrees_on_the_reported_cases_and_each_can_be_viewed(start_story, viewer, cli):
    story = await start_story(mode="log")
    records = []
    for case in reported_cases():
        for exchange in case["exchanges"]:
            response = exchange.get("response") or {}
            answer = response["body"] if response.get("status") == 200 else error(400, "No.")
            await story.send(exchange["request"]["body"], answer, key=case["name"][::-1])
        records.append(await story.end())

    assert_check_agrees(cli, story, records)
    for record in records:
        for path in viewer.own_pages_of(record) + viewer.exports_of(record):
            await viewer.text(path)


@pytest.mark.parametrize("form", ["markdown", "html"])
async def test_it_opens_on_the_incident_and_gives_each_message_once(story, cli, form):
    turn = await stories.long_loop(story, 50)
    await story.send(turn.reply("Never mind."))
    record = await story.end()

    export = cli("export", record["id"][:8], "--format", form).stdout

    assert export.index("has no tool_result") < export.index("Never mind.")
    assert export.index("Never mind.") < export.index(b.QUESTION)
    assert [export.count(f"result {n}.") for n in range(49)] == [1] * 49


@pytest.mark.parametrize("form", ["markdown", "html"])
async def test_a_history_that_the_proxy_never_saw_is_given_whole(story, form):
    earlier = [say(f"Line {n}.") for n, say in enumerate([b.user, b.assistant] * 150)]
    await story.send(b.request(*earlier, b.user(b.result())))

    export = exported(story, await story.end(), form)

    assert all(f"Line {n}." in export for n in range(300))


@pytest.mark.parametrize("form", ["markdown", "html"])
async def test_a_download_that_leaves_exchanges_out_says_so(story, viewer, monkeypatch, form):
    monkeypatch.setattr(selection, "MAX_BYTES", 1000)
    turn = await stories.long_loop(story, 6)
    id = await story.send(turn.reply("Never mind."))
    await story.end()
    address = f"/exchanges/{id}/export?format={form}"

    part, whole = await viewer.text(address), await viewer.text(f"{address}&whole=1")

    assert "This holds 2 of the" in part
    assert "forks" not in part
    assert [f"result {n}." in part for n in range(5)] == [False] * 4 + [True]
    assert all(f"result {n}." in whole for n in range(5))


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "minimal"])
async def test_no_export_holds_a_secret_or_acts_on_a_terminal(start_story, cli, form):
    story = await start_story(mode="log")
    records = [await stories.leaky(story), await stories.hostile(story)]

    for record in records:
        export = cli("export", record["id"], "--format", form, text=False).stdout.decode()
        assert record["id"] in export
        assert escape_controls(export) == export
        assert [secret for secret in stories.PLANTED if secret in export] == []


async def test_logged_content_stays_inside_fences(start_story):
    story = await start_story(mode="log")

    tokens = MarkdownIt().parse(exported(story, await stories.hostile(story), "markdown"))

    assert {token.type for token in tokens if "pwned" in token.content} == {"fence"}


def test_no_line_could_close_a_fence_however_short():
    inside = fenced([stories.BREAKOUT, "   ````"]).split("\n")[1:-1]

    assert not any(re.match(" {0,3}```", line) for line in inside)
