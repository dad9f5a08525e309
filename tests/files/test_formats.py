"""Files that hold more than a request, or something else."""

import base64
import gzip
import json
import tracemalloc

import pytest
import yaml

from tests import builders as b
from tests.files.histories import jsonl
from tests.harness import json_lines
from tests.redaction.made_up import anthropic_key
from tests.shared_data import shared_path
from turnguard.files import documents
from turnguard.files.text import TextFile
from turnguard_rules.wire import bedrock

HEALTHY = b.request(b.user("Hi"))
UNANSWERED = [b.user("Count."), b.assistant(b.call()), b.user("Well?")]


def exchange(sent, path="/v1/messages", **response):
    return {"request": {"path": path, "body": sent}, "response": response}


def refusal(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def test_one_message_a_line(found):
    assert found("\n" + jsonl(UNANSWERED)) == [("tool-result-missing", "error", 3)]


def test_a_vercel_error_gives_its_request_and_the_apis_answer(run, save):
    words = "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after"
    error = {
        "url": "https://api.anthropic.com/v1/messages",
        "requestBodyValues": b.request(*UNANSWERED),
        "statusCode": 400,
        "responseBody": json.dumps(refusal(words)),
    }

    checked = run("check", "--json", save({"error": error}))

    assert checked.exit_code == 1
    assert json.loads(checked.stdout)["rejection"]["rule"] == "tool-result-missing"
    assert f"recorded answer: {words}" in run("check", "saved.json").stdout


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (400, refusal("The moon is full."), "1 recorded rejection"),
        (413, "<h1>The moon is full.</h1>", "1 recorded rejection"),
        (529, refusal("The moon is full."), "1 other recorded failure"),
    ],
)
def test_a_recorded_failure_that_no_rule_explains_is_shown(status, body, said, run, save):
    checked = run("check", save(exchange(HEALTHY, status=status, body=body)))

    assert f"with {status}" in checked.stdout
    assert checked.stdout.count("The moon is full.") >= 1
    assert checked.stdout.endswith(f"Checked 1 request: {said}.\n")


def test_a_secret_is_masked_wherever_it_is_repeated(run, save):
    password = anthropic_key()[20:36]
    body = b.request(
        b.user(f"DB_PASSWORD={password}"), b.assistant(f"So {password}", b.call()), b.user("?")
    )
    path = save(exchange(body, status=400, body=refusal(f"What is {password}?")))

    for command in (["check"], ["check", "--json"], ["fix", "--unsafe", "--diff"]):
        done = run(*command, path)
        output = done.stdout + done.stderr
        assert "What is [redacted:" in output
        assert password not in output


@pytest.mark.parametrize(
    "wrapped", [list, lambda t: {"tools": t}, lambda t: {"jsonrpc": "2.0", "result": {"tools": t}}]
)
def test_an_mcp_tool_list_is_judged_in_its_own_terms(wrapped, run, save):
    schema = {"type": "object", "oneOf": [{"required": ["a"]}]}
    tools = [{"name": "good", "inputSchema": {"type": "object"}, "annotations": {}}]
    assert run("check", save(wrapped(tools))).stdout == "Checked 1 tool list: nothing wrong.\n"
    path = save(wrapped([*tools, {"name": "bad", "inputSchema": schema}]))

    checked = run("check", "--json", path)

    [finding] = json.loads(checked.stdout)["findings"]
    assert (checked.exit_code, finding["path"]) == (1, "tools.1.inputSchema.oneOf")
    assert '"oneOf"' in path.read_text().splitlines()[finding["line"] - 1]


@pytest.mark.parametrize("wrapped", [lambda tools: tools, lambda tools: {"tools": tools}])
def test_a_requests_tools_are_checked_alone(wrapped, run, save):
    path = save(wrapped([{"name": "fs.read", "input_schema": {"type": "object"}}]))

    [finding] = json.loads(run("check", "--json", path).stdout)["findings"]

    assert (finding["rule"], finding["path"]) == ("tool-name-invalid", "tools.0.name")


def chat(role, **fields):
    return [{"role": "user", "content": "Hi"}, {"role": role, **fields}]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ({"info": {}, "messages": [{"info": {"role": "user"}, "parts": []}]}, "opencode"),
        (
            jsonl([{"working_dir": "."}, *chat("assistant", content=[{"type": "toolRequest"}])]),
            "goose",
        ),
        ({"conversation": chat("assistant", content=[])}, "goose"),
        (chat("assistant", content=[{"type": "tool-call"}]), "Vercel"),
        ([{"role": "user", "parts": [{"type": "text"}]}], "Vercel"),
        (
            {"model": "any", "messages": chat("assistant", content=None, tool_calls=[{}])},
            "OpenAI chat",
        ),
        ({"model": "gpt-5", "messages": [b.user("Hi")]}, "OpenAI chat"),
        ({"model": "any", "input": [b.user("Hi")]}, "OpenAI Responses"),
        ({"messages": chat("assistant", content=[{"toolUse": {}}])}, "Converse"),
        ({"contents": [{"role": "user", "parts": []}]}, "Gemini"),
        (jsonl([{"type": "message", "id": 1, "parentId": 0, "message": b.user("Hi")}] * 2), "a pi"),
        ({"messages": [{"from": "human", "value": "Hi"}]}, "another shape"),
    ],
)
def test_a_history_in_another_shape_is_named_and_fails(content, name, run, save):
    checked = run("check", save(content), save(HEALTHY, "good.json"))

    assert (checked.exit_code, len(checked.stderr.splitlines())) == (2, 1)
    assert name in checked.stderr
    assert "nothing wrong" not in checked.stdout


def test_fields_of_a_programs_own_do_not_make_a_history_foreign(found):
    assert found({"input": "x", "messages": [b.user("Hi") | {"kind": "ask", "info": {}}]}) == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('```json\n{"messages": []}\n```\n', ":1: the JSON is inside a Markdown fence"),
        ("It fails:\n\n```\n[\n]\n```", ":3: the JSON is inside a Markdown fence"),
        ('// mine\n{\n"messages": []}', ":1:1: it holds a comment"),
        ('{"messages": [] /* none */}', ":1:17: it holds a comment"),
        ('{"messages": [\n{"role": "user"},\n]}', ":2:17: it has a trailing comma"),
        ('{"messages": [], }', ":1:16: it has a trailing comma"),
    ],
)
def test_json_that_was_edited_or_pasted_is_refused_by_its_cause(content, complaint, run, save):
    checked = run("check", save(content))

    assert checked.exit_code == 2
    assert f"saved.json{complaint}" in checked.stderr.splitlines()[0]


def test_requests_to_other_apis_are_counted(run, save):
    others = [exchange({}, "/model/x/converse"), exchange({}, "/v1/chat/completions")] * 2
    alone = run("check", save(others))
    beside = run("check", save([*others, exchange(HEALTHY), exchange({}, "/v1/files")]))

    assert (alone.exit_code, beside.exit_code) == (2, 0)
    assert "2 model requests to /converse" in alone.stderr
    assert "2 model requests to /chat/completions" in beside.stdout
    assert "nothing wrong" not in beside.stdout


def test_the_items_of_a_recorded_batch_are_checked(found):
    items = {"requests": [{"params": HEALTHY}, {"params": b.request(*UNANSWERED)}]}

    assert found(jsonl([exchange(items, "/v1/messages/batches")])) == [
        ("tool-result-missing", "error", 1)
    ]


def as_cassette(exchanges):
    def interaction(request, response):
        body = base64.b64decode(response["eventstream"])
        return {
            "request": {"uri": request["path"], "body": json.dumps(request["body"])},
            "response": {
                "headers": {"Content-Type": [bedrock.CONTENT_TYPE]},
                "body": {"string": body},
            },
        }

    return yaml.safe_dump({"interactions": [interaction(**each) for each in exchanges]})


def as_har(exchanges):
    def entry(request, response):
        content = {"mimeType": bedrock.CONTENT_TYPE, "encoding": "base64"}
        return {
            "request": {"url": request["path"], "body": request["body"]},
            "response": {"content": content | {"text": response["eventstream"]}},
        }

    return {"log": {"entries": [entry(**each) for each in exchanges]}}


def test_cloud_recordings_pass_and_link(run, save):
    path = shared_path("traffic/clouds/recordings.jsonl.gz")
    recordings = [r["exchanges"] for r in json_lines(gzip.decompress(path.read_bytes()).decode())]
    checked = run("check", "--json", path)
    assert (checked.exit_code, checked.stderr) == (0, "")
    assert len(json_lines(checked.stdout)) == sum(map(len, recordings))

    linked = set()
    for exchanges in (r for r in recordings if len(r) == 2):
        messages = exchanges[1]["request"]["body"]["messages"]
        if "tool_use" not in json.dumps(messages[-2:-1]):
            continue
        messages[-2]["content"].insert(0, b.text("The model never said this."))
        is_binary = "eventstream" in exchanges[0]["response"]
        for saved in [list, as_cassette, as_har] if is_binary else [list]:
            assert (
                "assistant-content-changed" in run("check", "--json", save(saved(exchanges))).stdout
            )
            linked.add(saved)
    assert len(linked) == 3


@pytest.mark.parametrize("window", [1, 40, 1 << 20])
def test_the_size_of_the_window_changes_nothing(window, run, save, monkeypatch):
    monkeypatch.setattr(documents, "WINDOW", window)
    pretty = json.dumps(b.request(*UNANSWERED), indent=0)
    text = f'{jsonl([HEALTHY])}{{"cut": [\n\n{pretty}\n{{oops\n  more\n{jsonl([HEALTHY])}'

    checked = run("check", "--json", save(text))

    end = 4 + pretty.count("\n")
    assert [line["line"] for line in json_lines(checked.stdout)] == [1, 4, end + 3]
    assert [line.split(":")[1] for line in checked.stderr.splitlines()] == ["2", str(end + 1)]


def test_json_lines_are_not_held(save):
    path = save(jsonl([b.request(b.user("x" * 100_000))]) * 300)
    tracemalloc.start()
    with path.open("rb") as file:
        count = sum(1 for _ in documents.read_documents(TextFile(file)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert count == 300
    assert peak < path.stat().st_size / 4
