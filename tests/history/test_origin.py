"""From a fault back to the request that brought it, through the real proxy and store."""

import asyncio
import json

import pytest

from tests.builders import (
    assistant,
    call,
    compaction,
    image,
    request,
    response,
    result,
    thread_request,
    tool,
    user,
)

pytestmark = pytest.mark.slow


def signature_error(index):
    return f"messages.{index}.content.0: Invalid `signature` in `thinking` block"


def finding(record, rule):
    return next(f for f in record["findings"] if f["rule"] == rule)


def window(size):
    return lambda messages: messages[:1] + messages[1:][-size:]


async def origin_of(agent, record, rule):
    return (await agent.origins(record)).of(finding(record, rule))


async def shortened_in_the_sixth(agent):
    await agent.step(5)
    agent.messages[4] = user(result("toolu_2", "[cut]"))
    await agent.step(4)


async def test_a_signature_leads_to_the_first_edit_before_its_block(agent):
    await shortened_in_the_sixth(agent)
    agent.messages[2] = user(result("toolu_1", "[cut]"))
    await agent.step(2)

    origin = (await agent.origins(await agent.refused(signature_error(5)))).of_rejection()

    assert (origin.record["id"], origin.number) == (agent.ids[6], 6)
    assert origin.summary == (
        "the result of `read_file` at messages.4.content.0 was shortened from 140 to 5 characters"
    )


async def test_an_edit_that_cannot_have_voided_the_signature_is_not_blamed(agent):
    await shortened_in_the_sixth(agent)

    origin = (await agent.origins(await agent.refused(signature_error(17)))).of_rejection()

    assert (origin.number, origin.summary.split(",")[0]) == (9, "it came with the response")


async def test_a_signature_that_another_model_refuses_leads_to_the_change_of_model(agent):
    await shortened_in_the_sixth(agent)

    record = await agent.refused(signature_error(17), model="claude-other")

    origin = (await agent.origins(record)).of_rejection()
    assert (origin.number, [change.field for change in origin.changes]) == (10, ["model"])


async def test_a_foreign_signature_leads_to_the_request_that_brought_it(agent):
    await agent.step(4)
    agent.messages[3]["content"][0]["signature"] = "other"
    await agent.step(3)

    origin = (await agent.origins(await agent.refused(signature_error(3)))).of_rejection()

    assert (origin.number, origin.summary.split()[0]) == (5, "`signature`")


async def test_a_fault_is_followed_under_a_sliding_window(agent):
    await agent.step(8, window(10))
    agent.messages[-3] = user("Never mind.")
    record = await agent.step(3, window(10))

    origin = await origin_of(agent, record, "tool-result-missing")

    assert (origin.number, origin.caller["id"]) == (9, agent.ids[7])
    assert "the cut fell between the call to `read_file` and its result" in origin.summary


async def test_another_block_at_the_same_path_is_another_fault(agent):
    await agent.step(3)
    record = await agent.step(3, lambda messages: messages[-3:])

    origin = await origin_of(agent, record, "tool-result-orphan")

    assert (origin.number, origin.caller["id"]) == (6, agent.ids[4])


@pytest.mark.parametrize(
    "summary", [[user("So far: files.")], [assistant(compaction()), user("On.")]]
)
async def test_a_fault_is_followed_across_a_compaction(agent, summary):
    await agent.step(5)
    agent.messages[-1]["content"].append(result("toolu_5"))
    await agent.step(2)
    agent.messages[:-6] = summary
    record = await agent.step(2)

    origin = await origin_of(agent, record, "tool-result-duplicate")

    assert (origin.number, origin.summary.split(";")[0]) == (6, "it came with the new turn")


SUMMARY = "The user asked for every file to be read.\n\n\nFour were read, and all were fine. " * 2


async def summarised(agent, question, **fields):
    await agent.step(4, **fields)
    reply = response(f"<analysis>Hm.</analysis><summary>{SUMMARY}</summary>", id="msg_summary")
    await agent.send(request(*agent.messages, user(question)), reply)
    agent.messages = [user("This session is continued.", SUMMARY.replace("\n\n", ""), "Go on.")]
    return await agent.step(**fields)


async def test_a_fault_is_followed_across_a_summary_that_replaced_everything(agent):
    record = await summarised(agent, "Write a summary.", tools=[tool("read file")])

    origin = await origin_of(agent, record, "tool-name-invalid")

    assert origin.record["id"] == agent.ids[1]
    compared = (await agent.history()).compare(record)
    assert compared.against["id"] == agent.ids[4]
    assert [c.summary for c in compared.changes] == ["messages 0 to 7 were dropped for a summary"]


async def test_an_answer_that_is_handed_to_another_agent_is_no_compaction(agent):
    record = await summarised(agent, "Write to the reviewer.")

    assert (await agent.history()).compare(record).against is None


async def test_results_without_their_reply_lead_to_that_reply(agent):
    await agent.step(3)
    del agent.messages[-2]

    origin = await origin_of(agent, await agent.refused("No."), "tool-result-orphan")

    assert origin.caller["id"] == agent.ids[3]
    assert origin.summary.startswith("the reply was dropped; the cut fell between")


async def test_a_retry_leads_to_the_first_try(agent):
    await agent.step(3)
    agent.messages[-1] = user("Never mind.")
    await agent.refused("No.")
    agent.messages.append(user("Hello?"))

    assert (await origin_of(agent, await agent.refused("No."), "tool-result-missing")).number == 4


async def test_a_located_rejection_leads_to_the_request_that_brought_its_block(agent):
    await agent.step(3)
    agent.messages[-1]["content"].append(image())
    await agent.step(3, window(8))

    record = await agent.refused("messages.2.content.1.image.source: Unable to download", window(8))

    assert (await agent.origins(record)).of_rejection().number == 4


async def test_a_dropped_question_is_a_warning_that_leads_to_the_first_trim(agent):
    record = await agent.step(6, lambda messages: messages[-4:])

    origin = await origin_of(agent, record, "question-dropped")

    assert finding(record, "question-dropped")["severity"] == "warning"
    assert (origin.number, origin.summary) == (3, "message 0 (user) was dropped")


@pytest.mark.parametrize(("kept", "is_warned"), [([], True), ([user("So far: folders.")], False)])
async def test_keeping_the_first_question_does_not_keep_the_latest(agent, kept, is_warned):
    agent.messages += [assistant("Done."), user("Now the folders.")]
    await agent.step(3)

    record = await agent.step(sent=lambda messages: messages[:1] + kept + messages[-4:])

    assert any(f["rule"] == "question-dropped" for f in record["findings"]) == is_warned


async def test_a_thread_is_compared_with_the_tools_that_it_holds(agent):
    opening = request(user("Count."), tools=[tool("a"), tool("b")], thread={"type": "create"})
    await agent.send(opening, response(call("t1", "a"), id="m1"))
    await agent.send(thread_request("m1", user(result("t1"))), response(call("t2", "a"), id="m2"))
    for _ in range(2):
        body = thread_request("m2", user(result("t2")), tools=[tool("a")])
        record = await agent.send(body, response())

    origin = await origin_of(agent, record, "tools-changed")

    assert (origin.number, origin.summary) == (3, "the tool `b` was removed")


async def test_a_thread_that_is_sent_in_full_is_compared_with_all_that_it_held(agent):
    opening = request(user("Count."), system="Be brief.", thread={"type": "create"})
    await agent.send(opening, response(call("t1"), id="m1"))
    await agent.send(thread_request("m1", user(result("t1"))), response(call("t2"), id="m2"))
    turns = [assistant(call("t1")), user(result("t1")), assistant(call("t2")), user(result("t2"))]

    record = await agent.send(request(user("Add."), *turns, system="Be brief."), response())

    changes = (await agent.history()).compare(record).changes
    assert [(change.op, change.path[:2]) for change in changes] == [("edited", ("messages", 0))]


async def test_without_content_the_request_is_known_and_its_edit_is_not(agent, start_proxy):
    agent.proxy = await start_proxy(mode="log", store_content=False)
    await agent.step(3)
    agent.messages[2] = user("Never mind.")

    origin = await origin_of(agent, await agent.step(3), "tool-result-missing")

    assert (origin.number, origin.changes, "not stored" in origin.summary) == (4, [], True)


async def test_only_the_request_that_edits_is_marked(agent):
    await shortened_in_the_sixth(agent)
    history = await agent.history()

    assert [r["id"] for r in agent.proxy.records if history.edits(r)] == [agent.ids[6]]


async def test_the_commands_give_the_edit(agent, cli):
    await shortened_in_the_sixth(agent)
    await agent.refused(signature_error(5))
    await agent.proxy.stop()

    async def run(*arguments):
        return (await asyncio.to_thread(cli, *arguments)).stdout

    edit = json.loads(await run("diff", agent.ids[6], "--json"))
    assert edit["against"] == agent.ids[5]
    assert [(c["op"], c["path"]) for c in edit["changes"]] == [("edited", "messages.4.content.0")]
    assert "[cut]" in await run("diff", agent.ids[10][:8], agent.ids[4])
    shown = json.loads(await run("show", agent.ids[10], "--json"))
    assert shown["rejection"]["origin"]["exchange"] == agent.ids[6]
