"""An edit is an origin only if it touches what the fault rests on."""

import pytest

from tests import builders as b
from tests.history.test_origin import origin_of, window
from turnguard.explain.change_lines import change_lines

NEW_TURN = "it came with the new turn"


def clear_oldest_result(agent):
    index = len(agent.messages) - 5
    agent.messages[index] = b.user(b.result(f"toolu_{index // 2}", "[cleared]"))


@pytest.mark.parametrize(
    "habit",
    [
        lambda n: {"system": f"It is 12:0{n}."},
        lambda n: {"model": f"claude-{n}"},
        lambda n: {"tools": [b.tool("read_file", description=f"Version {n}.")]},
        lambda n: {"sent": window(4)},
    ],
)
async def test_a_change_that_every_turn_makes_is_not_the_origin(agent, habit):
    for n in range(3):
        await agent.step(**habit(n))
    agent.messages[-1] = b.user("Never mind.")

    origin = await origin_of(agent, await agent.step(**habit(3)), "tool-result-missing")

    assert (origin.number, origin.changes) == (4, [])
    assert origin.summary.startswith(NEW_TURN)


async def test_a_cleared_result_is_not_the_origin_of_a_refused_screenshot(agent):
    await agent.step(3)
    for _ in range(2):
        clear_oldest_result(agent)
        await agent.step()
    clear_oldest_result(agent)
    agent.messages[-1] = b.user(b.result("toolu_5", [b.image()]))

    record = await agent.refused("messages.10.content.0.content.0.image.source: Unable to download")

    origin = (await agent.origins(record)).of_rejection()
    assert (origin.number, origin.summary) == (6, NEW_TURN)


async def test_of_two_edits_only_the_one_at_the_fault_is_given(agent):
    await agent.step(5)
    agent.messages[2] = b.user(b.result("toolu_1", "[cleared]"))
    agent.messages[6]["content"].insert(0, b.text("Note:"))

    origin = await origin_of(agent, await agent.step(system="Now."), "tool-result-not-first")

    assert origin.summary == "the text at messages.6.content.0 was inserted"


async def test_a_legal_toggle_is_not_the_origin_of_changed_tools(agent):
    await agent.step(tools=[b.tool("list"), b.tool("read_file")])
    tools = [b.tool("list", eager_input_streaming=True), b.tool("read_file", description="New.")]

    origin = await origin_of(agent, await agent.step(tools=tools), "tools-changed")

    assert [change.location for change in origin.changes] == ["tools.1.description"]


async def test_a_setting_is_the_origin_of_a_conflict_that_names_it(agent):
    await agent.step(temperature=0.5)
    thinking = {"type": "enabled", "budget_tokens": 1024}

    record = await agent.step(temperature=0.5, thinking=thinking, max_tokens=4000, system="Now.")

    origin = await origin_of(agent, record, "thinking-conflict")
    assert [change.field for change in origin.changes] == ["thinking"]


async def test_a_long_cut_is_shown_at_the_call_that_matters(agent):
    await agent.step(14)

    origin = await origin_of(agent, await agent.step(sent=window(5)), "tool-result-orphan")

    gap, call = change_lines(origin.changes[0])
    assert (gap, "tool_use read_file toolu_12" in call) == ("@", True)
