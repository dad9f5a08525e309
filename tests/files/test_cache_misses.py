"""Why a recorded conversation missed the prompt cache. `check` and `Guard` share this code."""

import json

import pytest

from tests import builders as b
from tests.builders import CACHE
from tests.shared_data import shared_path
from turnguard_rules.history.cache_edits import invalidating_edits
from turnguard_rules.history.prompt import Prompt


def usage(read, written, uncached=3):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": uncached, **cache}


WARM, COLD = usage(0, 5000), usage(1000, 4500)
DEFERRED = b.tool("rare", defer_loading=True)
SEARCH = [b.server_call("srvtoolu_1"), b.server_result("srvtoolu_1"), "Four."]


@pytest.fixture
def miss(run, save):
    """The second request's miss. `first` and `second` are fields of the two requests."""

    def miss(first=(), second=(), reply=("Four.",), said=("Go on.",), betas=("", ""), **answer):
        opening = b.user(b.text("Count."))
        usual = {"system": "Be brief.", "tools": [b.STOCK, DEFERRED], "cache_control": CACHE}
        bodies = (
            b.request(opening, **usual | dict(first)),
            b.request(opening, b.assistant(*reply), b.user(*said), **usual | dict(second)),
        )
        blocks = answer.pop("blocks", ["Five."])
        answers = b.response(*reply, usage=WARM), b.response(*blocks, **{"usage": COLD} | answer)
        exchanges = [
            {
                "request": {
                    "path": "/v1/messages",
                    "body": body,
                    "headers": {"anthropic-beta": beta},
                },
                "response": {"status": 200, "body": response},
            }
            for body, response, beta in zip(bodies, answers, betas, strict=True)
        ]
        done = run("check", "--json", save({"exchanges": exchanges}))
        found = json.loads(done.stdout.splitlines()[-1])["cache_miss"]
        return found and (found["path"], found["cause"], found["tokens"])

    return miss


@pytest.mark.parametrize(
    "innocent",
    [
        {"tools": [b.STOCK]},
        {"tools": [DEFERRED | {"description": "New."}, b.STOCK]},
        {"tools": [b.STOCK | {"allowed_callers": ["direct"]}, DEFERRED]},
        {"speed": "standard"},
        {"tool_choice": {"type": "auto"}, "thinking": {"type": "disabled"}},
    ],
)
def test_a_deferred_tool_or_a_default_takes_no_blame(innocent, miss):
    edited = miss(second=innocent | {"system": "Be kind."})

    assert edited == ("system", "the system prompt edited", 4000)
    assert miss(second=innocent) is None


def test_a_path_counts_the_deferred_tools(miss):
    found = miss(second={"tools": [DEFERRED, b.STOCK | {"description": "New."}]})

    assert found[0] == "tools.1.description"


def test_the_output_format_and_the_betas_are_causes(miss):
    output = {"type": "json_schema", "schema": {"type": "object", "additionalProperties": False}}

    assert miss(second={"output_format": output})[1] == "`output_format` changed"
    assert miss(betas=("a,b", "a"))[1] == "betas changed"
    assert miss(betas=("a,b", "b, a")) is None


def test_thinking_is_blamed_where_only_the_system_prompt_is_cached(miss):
    marked = {"system": [b.text("Be brief.", cache_control=CACHE)], "cache_control": None}

    found = miss(marked, marked | {"thinking": {"type": "adaptive"}})

    assert found[1] == "`thinking` changed"


@pytest.mark.parametrize(("blocks", "is_too_far"), [(18, False), (19, True)])
def test_a_marker_looks_back_only_so_far(blocks, is_too_far, miss):
    found = miss(said=[f"Line {n}." for n in range(blocks)])

    too_far = "messages.2", "more new blocks than a marker looks back", 4000
    assert found == (too_far if is_too_far else None)


def test_a_server_tools_summed_reads_hide_no_loss(miss):
    summed, edit = usage(30_000, 5500), {"system": "Be kind."}
    steps = [{"type": "message", **COLD}, {"type": "message", **usage(29_000, 1000)}]

    assert miss(second=edit, blocks=SEARCH, usage=summed)[2] == 5000
    assert miss(second=edit, blocks=SEARCH, usage=summed | {"iterations": steps})[2] == 4000
    assert miss(blocks=SEARCH, usage=summed, betas=("a", "b")) is None


def test_the_apis_own_diagnosis_decides_the_part(miss):
    def says(kind):
        return {"cache_miss_reason": {"type": kind, "cache_missed_input_tokens": 700}}

    edit = {"system": "Be kind."}

    assert miss(second=edit, diagnostics=says("system_changed"))[1] == "the system prompt edited"
    assert miss(second=edit, diagnostics=says("tools_changed"))[0] == "tools"
    assert miss(diagnostics=says("messages_changed"), usage=usage(5000, 20))[2] == 700
    assert miss(diagnostics=says("previous_message_not_found")) is None


def test_markers_that_are_left_out_are_a_cause(miss):
    found = miss(second={"cache_control": None}, usage=usage(0, 0, 5100))

    assert found == ("messages", "the markers left out", 5000)


def test_caching_only_the_instructions_is_no_fault_in_a_short_chat(miss):
    marked = {"system": [b.text("Be brief.", cache_control=CACHE)], "cache_control": None}

    assert miss(marked, marked, usage=usage(5000, 0, 9000)) is None


def test_a_marker_that_never_moves_is_added_up(run, save):
    cases = map(json.loads, shared_path("cases/subtle.jsonl").read_text().splitlines())

    done = run("check", save(next(c for c in cases if c["name"].startswith("marker-stays"))))

    assert "112,021 tokens paid uncached in 7 requests" in done.stdout
    assert "mark the newest turn" in done.stdout
    assert done.exit_code == 0


@pytest.mark.parametrize(("system", "max_read"), [("Be kind.", 0), ("Be brief.", 16)])
def test_only_the_messages_that_differ_are_read(system, max_read):
    messages = [(b.assistant if n % 2 else b.user)(f"Message {n}.") for n in range(2001)]
    edited = [*messages[:700], b.user("Cut."), *messages[701:]]
    read = []

    def counting(body):
        prompt = Prompt.of(body)
        return prompt._replace(message=lambda index: read.append(index) or prompt.message(index))

    before = counting(b.request(*messages, system="Be brief."))
    after = counting(b.request(*edited, system=system))
    change = next(invalidating_edits(before, after, ("messages",)))

    assert change.location == ("messages.700.content" if max_read else "system")
    assert len(read) <= max_read
