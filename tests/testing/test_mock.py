import asyncio
import gzip
import json
import re
import subprocess

import anthropic
import jsonschema_rs
import pytest
import yaml
from anthropic.types import Message

from tests import builders as b
from tests.harness import TURNGUARD, Client
from tests.sdk import needs_new_sdk
from tests.shared_data import shared_path
from tests.testing.loops import EVERY_TOOL, LOOKUP, ask, client_of, converse
from turnguard.base.errors import UserError
from turnguard.middleware import Guard
from turnguard.testing.mock.kinds import KINDS
from turnguard.testing.mock.script import read_script

HELLO = {"messages": [b.user("Hello.")]}


def outcomes(mock, status=0):
    return {verdict.kind: verdict.outcome for verdict in mock.verdicts(status)}


def calls_in(responses):
    return [block for reply in responses for block in reply.content if block.type == "tool_use"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stream", [False, True])
@needs_new_sdk
def test_a_careful_loop_meets_every_kind_and_finds_each_legal(start_mock, seed, stream, caplog):
    mock = start_mock(seed=seed)
    client = client_of(mock, middleware=[Guard("block", strict=True)])

    responses = converse(client.messages, stream, thinking={"type": "adaptive"})

    expected = {name: "survived" for name, kind in KINDS.items() if kind.is_default}
    assert outcomes(mock) == expected | ({} if stream else {"broken-stream": "not played"})
    assert caplog.messages == []
    schemas = {tool["name"]: tool.get("input_schema") for tool in EVERY_TOOL}
    whole = calls_in(r for r in responses if r.stop_reason == "tool_use")
    assert {call.name for call in whole} == {"lookup", "stock"}
    assert all(jsonschema_rs.is_valid(schemas[call.name], call.input) for call in whole)
    assert all(Message.model_validate(response.to_dict()) for response in responses)


@pytest.mark.parametrize(
    ("bug", "kind", "words"),
    [
        ("answers one call", "parallel-calls", "tool-result-missing at"),
        ("adds text", "open-server-call", "sibling-text at"),
        ("drops the container", "call-from-code", "container-missing at"),
        ("ends on a pause", "pause-turn", "only paused"),
        ("runs a cut call", "cut-call", "resume-after-stop at"),
    ],
)
@needs_new_sdk
def test_each_bug_is_laid_to_its_kind(start_mock, bug, kind, words):
    mock, status = start_mock(play=["single-call", kind]), 0

    try:
        converse(client_of(mock).messages, stream=True, bug=bug)
    except anthropic.APIStatusError:
        status = 1

    assert outcomes(mock, status) == {"single-call": "survived", kind: "broke"}
    assert words in mock.verdicts(status)[1].detail


@needs_new_sdk
def test_a_loop_that_raises_on_a_broken_stream_is_sound(start_mock):
    mock = start_mock(play=["broken-stream"])

    with pytest.raises(anthropic.APIStatusError):
        converse(client_of(mock).messages, stream=True, bug="no retry")

    assert outcomes(mock, status=1) == {"broken-stream": "survived"}


def test_an_echoed_empty_text_block_is_rejected(start_mock):
    mock = start_mock(play=["empty-text"])
    messages = client_of(mock).messages
    reply = ask(messages, True, tools=[b.STOCK], **HELLO)
    echo = {"role": "assistant", "content": reply.content}
    history = [*HELLO["messages"], echo, b.user(b.result(reply.content[1].id))]

    with pytest.raises(anthropic.BadRequestError, match="empty-content"):
        ask(messages, True, tools=[b.STOCK], messages=history)

    assert outcomes(mock) == {"empty-text": "broke"}


@pytest.mark.parametrize("output", ["final_result", "Answer"])
def test_each_question_of_a_forced_conversation_gets_to_the_output_tool(start_mock, output):
    messages, history, answers = client_of(start_mock()).messages, [b.user("Hello.")], 0
    fields = {"tools": [LOOKUP, b.STOCK, b.tool(output)], "tool_choice": {"type": "any"}}

    for _ in range(14):
        calls = calls_in([reply := ask(messages, False, messages=history, **fields)])
        answers += calls[0].name == output
        results = [b.result(call.id) for call in calls]
        history += [{"role": "assistant", "content": reply.content}, b.user(*results)]

    assert answers >= 3


def test_a_kind_that_was_not_played_says_why(start_mock):
    mock = start_mock()

    ask(client_of(mock).messages, False, tools=[b.STOCK], **HELLO)

    verdicts = {verdict.kind: verdict for verdict in mock.verdicts()}
    assert verdicts["single-call"].outcome == "stopped"
    assert verdicts["cut-call"].detail.endswith("--play cut-call.")
    assert (
        verdicts["pause-turn"].detail
        == "It needs a web or code execution tool, and no forced call."
    )


def test_the_next_conversation_starts_with_what_the_last_one_missed(start_mock):
    mock = start_mock()

    firsts = [ask(client_of(mock).messages, False, tools=[b.STOCK], **HELLO) for _ in range(2)]

    assert [len(calls_in([first])) for first in firsts] == [1, 2]


@needs_new_sdk
def test_a_seed_repeats_a_run_and_another_changes_it(start_mock):
    def run(seed):
        return [r.to_dict() for r in converse(client_of(start_mock(seed=seed)).messages)]

    first, again, other = run(1), run(1), run(2)

    assert first == again
    assert [r["stop_reason"] for r in first] != [r["stop_reason"] for r in other]


@pytest.mark.parametrize("stream", [False, True])
@needs_new_sdk
def test_the_tool_runner_is_served_on_a_thread(start_mock, stream):
    @anthropic.beta_tool
    def stock(item: str) -> str:
        """Counts an item."""
        return "4"

    mock = start_mock(play=["single-call", "parallel-calls", "open-server-call", "pause-turn"])
    runner = client_of(mock, middleware=[Guard("block", strict=True)]).beta.messages.tool_runner(
        model=b.MODEL, max_tokens=64, tools=[stock, b.WEB_SEARCH], stream=stream, **HELLO
    )

    assert runner.until_done().stop_reason == "end_turn"
    assert [r.body["thread"]["type"] for r in mock.received] == ["create"] + 4 * ["continue"]
    assert list(outcomes(mock).values()) == 4 * ["survived"]


@needs_new_sdk
def test_an_unknown_thread_is_not_found(start_mock):
    thread = {"type": "continue", "previous_message_id": "msg_other"}

    with pytest.raises(anthropic.NotFoundError) as raised:
        ask(client_of(start_mock()).beta.messages, False, thread=thread, **HELLO)

    assert raised.value.error_code == "thread_not_found"


@pytest.mark.parametrize("stream", [False, True])
@needs_new_sdk
def test_auto_resume_gets_tokens_to_resume_with(start_mock, stream):
    mock = start_mock(play=["pause-turn", "cut-call"])
    client = client_of(mock, middleware=[anthropic.BetaAutoResumeMiddleware(max_resumes=2)])

    [joined] = converse(client.beta.messages, stream)

    assert joined.stop_reason == "end_turn"
    assert list(outcomes(mock).values()) == 2 * ["survived"]


@pytest.mark.parametrize(
    ("fields", "called"),
    [
        ({"tool_choice": {"type": "none"}}, []),
        ({"tool_choice": {"type": "tool", "name": "lookup"}}, ["lookup"]),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, []),
        ({"tools": [b.tool(defer_loading=True), LOOKUP]}, ["lookup", "lookup"]),
        ({"tools": [b.STOCK_FROM_CODE, b.CODE_EXECUTION]}, []),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, ["bash", "bash"]),
    ],
)
def test_only_calls_that_the_request_allows_are_made(start_mock, fields, called):
    messages = client_of(start_mock(play=["parallel-calls"])).messages

    response = ask(messages, False, **{"tools": EVERY_TOOL} | HELLO | fields)

    assert [call.name for call in calls_in([response])] == called


@needs_new_sdk
def test_the_last_word_has_the_format_that_was_asked_for(start_mock):
    schema = LOOKUP["input_schema"] | {"additionalProperties": False}
    config = {"format": {"type": "json_schema", "schema": schema}}

    response = ask(client_of(start_mock()).messages, False, output_config=config, **HELLO)

    assert jsonschema_rs.is_valid(schema, json.loads(response.content[0].text))


def test_a_loop_that_the_mock_cannot_follow_still_ends(start_mock):
    messages = client_of(start_mock()).messages
    histories = ([b.user(f"{n}?"), b.assistant(b.call()), b.user(b.result())] for n in range(4))

    responses = [ask(messages, False, messages=h, tools=[b.STOCK]) for h in histories]

    assert [r.stop_reason for r in responses] == ["tool_use", "tool_use", "max_tokens", "end_turn"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/messages", b"{", 400, "it is not JSON"),
        ("/v1/messages", {"model": b.MODEL, **HELLO}, 400, "max_tokens: a number is required"),
        ("/v1/messages", b.request(), 400, "empty-content"),
        ("/v1/messages", b.request(b.user(b.result())), 400, "tool-result-orphan"),
        ("/v1/models", {}, 404, "POST /v1/messages"),
        ("/v1/messages/count_tokens", HELLO, 200, "input_tokens"),
        ("/messages", b.request(b.user("Hello.")), 200, "end_turn"),
    ],
)
async def test_any_http_client_is_answered(start_mock, http, path, body, status, words):
    data = gzip.compress(body if isinstance(body, bytes) else json.dumps(body).encode())

    answer = await Client(http, start_mock().url).post(data, path, "", {"content-encoding": "gzip"})

    assert answer.status == status
    assert words in answer.data.decode()


def test_a_script_is_played_in_order_and_a_rejection_uses_none_of_it(start_mock):
    call = {"type": "tool_use", "name": "stock"}
    busy = {"error": {"type": "rate_limit_error"}}
    mock = start_mock(script=[{"content": [call]}, busy, {"content": "Fo", "break_off": True}, "4"])
    messages = client_of(mock).messages

    first = ask(messages, True, **HELLO)
    history = [*HELLO["messages"], {"role": "assistant", "content": first.content}]
    with pytest.raises(anthropic.BadRequestError, match="tool-result-missing"):
        ask(messages, True, messages=[*history, b.user("Well?")])
    history.append(b.user(b.result(first.content[0].id)))
    with pytest.raises(anthropic.RateLimitError):
        ask(messages, True, messages=history)
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask(messages, True, messages=history)
    last = ask(messages, True, messages=history)
    with pytest.raises(anthropic.BadRequestError, match="no answer left"):
        ask(messages, True, messages=history)

    assert (first.stop_reason, first.model, last.content[0].text) == ("tool_use", b.MODEL, "4")
    assert mock.verdicts() == []


STEPS = [{"content": ["Zoë?", b.call()]}, "Four."]
HISTORY = [
    b.user("Hello."),
    b.assistant("Zoë?", b.call()),
    b.user(b.result()),
    b.assistant("Four."),
]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(STEPS, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"replies": STEPS}, ensure_ascii=False).encode("utf-16"),
        "\n\n".join(map(json.dumps, STEPS)).encode(),
        yaml.safe_dump(STEPS).encode(),
        json.dumps(b.request(*HISTORY)).encode(),
    ],
    ids=["windows", "utf-16", "lines", "yaml", "history"],
)
def test_a_script_reads_alike_however_it_was_saved(tmp_path, data):
    (file := tmp_path / "script").write_bytes(data)

    assert [(step["stop_reason"], step["content"]) for step in read_script(file)] == [
        ("tool_use", [b.text("Zoë?"), b.call()]),
        ("end_turn", [b.text("Four.")]),
    ]


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("", "script: it holds no reply"),
        ('[\n"One.",\n]', "script:2:7: it has a trailing comma"),
        ('[\n"One.",\n{"contents": []}]', 'script:3: a reply is a string, or an object with "con'),
        ("- One.\n- content:\n  - type: tool_use", "script:2: a tool_use block needs a string"),
        ('{"error": "No.", "status": 200}', "from 400 to 599"),
    ],
)
def test_a_bad_script_is_refused_with_its_line(tmp_path, written, complaint):
    (file := tmp_path / "script").write_text(written)

    with pytest.raises(UserError, match=re.escape(complaint)):
        read_script(file)


def test_a_recording_is_a_script(start_mock):
    files = sorted(shared_path("traffic/files").iterdir())
    assert files
    for file in files:
        steps = read_script(file)
        messages = client_of(start_mock(script=steps)).messages

        assert [ask(messages, True, **HELLO).id for _ in steps] == [step["id"] for step in steps]


@pytest.mark.slow
async def test_the_command_serves_until_it_is_stopped(http, tmp_path):
    (script := tmp_path / "script.yaml").write_text("- Four.\n")
    command = [*TURNGUARD, "mock", "--port", "0", "--script", script]
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        url = (await process.stdout.readline()).decode().split()[-1]
        answer = await Client(http, url).post(b.request(b.user("Hello.")))
    finally:
        process.terminate()
        printed, _ = await process.communicate()

    assert answer.json["content"] == [b.text("Four.")]
    assert (process.returncode, printed.splitlines()[-1]) == (0, b"200 from the script")


def test_the_command_names_a_mistyped_kind(cli):
    done = cli("mock", "--play", "pause")

    assert (done.returncode, done.stdout) == (2, "")
    assert "did you mean pause-turn?" in done.stderr
