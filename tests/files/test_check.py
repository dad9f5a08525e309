import base64
import gzip
import json

import pytest
import yaml

from tests.builders import (
    assistant,
    call,
    events,
    mixed_turn,
    programmatic_turn,
    request,
    result,
    sse,
    user,
)
from tests.harness import json_lines
from tests.redaction.made_up import anthropic_key
from tests.shared_data import shared_path

TURN = mixed_turn()
BROKEN = TURN.reply(result(), "Be brief.")
NEEDS_THE_PRIOR = TURN.reply(tools=TURN.request["tools"][:1])
STREAM = sse(events(TURN.response))
URL = "https://api.anthropic.com/v1/messages?beta=true"


@pytest.fixture
def check(cli, tmp_path):
    def run(*contents, flags=("--json",)):
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.json").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return cli(
            "check", *flags, *(f"{number}.json" for number in range(len(contents))), cwd=tmp_path
        )

    return run


def rules(checked):
    return [
        [finding["rule"] for finding in line["findings"]] for line in json_lines(checked.stdout)
    ]


def test_the_ways_people_save_a_file_change_nothing(check):
    compact, pretty = json.dumps(BROKEN), json.dumps(BROKEN, indent=2)
    saved = [compact, pretty, f"\ufeff{compact}", f"\n\n{pretty}\n\n".replace("\n", "\r\n")]
    saved += [pretty.encode("utf-16"), gzip.compress(compact.encode()), json.dumps([BROKEN])]

    checked = check(*saved)

    assert (checked.returncode, rules(checked)) == (1, [["sibling-text"]] * len(saved))


def test_the_output_gives_the_line_the_block_and_the_fix(check):
    pretty = json.dumps(BROKEN, indent=2)
    line = pretty[: pretty.index('"text": "Be brief."')].count("\n") - 1

    lines = check(pretty, flags=()).stdout.splitlines()

    place = "messages.2.content.1  (request 1)  source: client"
    assert lines[0] == f"0.json:{line}: error sibling-text at {place}"
    assert '  >   1 text "Be brief."' in lines
    assert lines[-3].startswith("  fix: ")
    assert lines[-1] == "Checked 1 request: 1 error."


def test_json_lines_and_stdin(cli):
    checked = cli(
        "check", "--json", "-", input=f"{json.dumps(TURN.request)}\n\n{json.dumps(BROKEN)}\n"
    )

    assert [(line["line"], line["request"]) for line in json_lines(checked.stdout)] == [
        (1, 1),
        (3, 2),
    ]
    assert rules(checked) == [[], ["sibling-text"]]


def test_a_bare_list_skips_the_rules_that_need_other_fields(check):
    checked = check(
        json.dumps(programmatic_turn().reply()["messages"]), json.dumps(BROKEN["messages"])
    )

    assert rules(checked) == [[], ["sibling-text"]]


def recording():
    first = {
        "request": {"path": "/v1/messages", "body": TURN.request},
        "response": {"status": 200, "sse": STREAM.decode()},
    }
    return json.dumps(
        {"exchanges": [first, {"request": {"path": "/v1/messages", "body": NEEDS_THE_PRIOR}}]}
    )


def cassette():
    response = {
        "status": {"code": 200},
        "headers": {"Content-Encoding": ["gzip"]},
        "body": {"string": gzip.compress(STREAM)},
    }
    sent = [
        ("https://example.com/v1/chat/completions", BROKEN),
        (URL, TURN.request),
        (URL, NEEDS_THE_PRIOR),
    ]
    interactions = [
        {"request": {"method": "POST", "uri": uri, "body": json.dumps(body)}, "response": response}
        for uri, body in sent
    ]
    return yaml.safe_dump({"interactions": interactions})


def har():
    content = {
        "mimeType": "text/event-stream",
        "encoding": "base64",
        "text": base64.b64encode(STREAM).decode(),
    }
    entries = [
        {
            "request": {
                "method": "POST",
                "url": URL,
                "postData": {"mimeType": "application/json", "text": json.dumps(body)},
            },
            "response": {"status": 200, "content": content},
        }
        for body in (TURN.request, NEEDS_THE_PRIOR)
    ]
    return json.dumps({"log": {"entries": entries}}, indent=1)


@pytest.mark.parametrize("saved", [recording, cassette, har])
def test_a_file_with_responses_is_linked(check, saved):
    first, second = rules(check(saved()))

    # The cassette and the HAR file repeat one response, which has findings of its own.
    assert (first, second[0]) == ([], "tools-changed")


def test_real_cassettes_and_har_files_are_read(cli):
    files = sorted(shared_path("traffic/files").iterdir())

    checked = cli("check", "--json", *files)

    assert (checked.returncode, checked.stderr) == (0, "")
    assert {line["file"] for line in json_lines(checked.stdout)} == set(map(str, files))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"messages": [\n  {"role": "user",}]}', "0.json:2:"),
        (json.dumps(BROKEN)[:-9], "0.json:1: the JSON is cut off"),
        (gzip.compress(b"{}" * 99)[:-9], "broken gzip"),
        (b'{"a":\n"caf\xe9"}', "0.json:2: it is not UTF-8"),
        ("interactions:\n- a: [", "neither JSON nor YAML"),
        ("[" * 100_000, "nested too deeply"),
        ("a: " + "[" * 100_000, "nesting depth"),
    ],
    ids=range(7),
)
def test_a_broken_file_names_itself_and_does_not_stop_the_others(check, content, complaint):
    checked = check(content, json.dumps(BROKEN))

    assert (checked.returncode, rules(checked)) == (2, [["sibling-text"]])
    assert complaint in checked.stderr
    assert "Traceback" not in checked.stderr


def test_json_lines_go_on_after_a_broken_line(check):
    checked = check(f"{json.dumps(BROKEN)[:-9]}\n{json.dumps(BROKEN)}\n")

    assert (checked.returncode, rules(checked)) == (2, [["sibling-text"]])
    assert checked.stderr.startswith("0.json:1:")


def test_a_file_with_no_request_says_so(check):
    beside_a_good_one = check('{"name": "my-package"}', json.dumps(TURN.request))

    assert (beside_a_good_one.returncode, beside_a_good_one.stderr) == (
        0,
        "0.json: no Messages request found\n",
    )
    assert check("").returncode == 2


def test_half_an_emoji_is_reported_as_the_proxy_would(check):
    assert rules(check(json.dumps(request(user("\ud83d"))))) == [["lone-surrogate"]]


def test_a_recording_without_bodies_does_not_blame_the_client(check):
    checked = check(json.dumps({"exchanges": [{"request": {"url": URL, "body": None}}]}))

    [finding] = json_lines(checked.stdout)[0]["findings"]
    assert finding["message"] == "The body was not checked: the file does not hold it."
    assert finding["hint"] == "Record the traffic again, with its request bodies."


def test_strict_and_rule_decide_the_status(check):
    warned = json.dumps(request(user("Hi"), assistant(call()), user(result(), "Be brief.")))

    assert check(warned, flags=()).returncode == 0
    assert check(warned, flags=["--strict"]).returncode == 1
    assert check(json.dumps(BROKEN), flags=["--rule", "sibling-text=log"]).returncode == 0


def test_secrets_are_masked(check):
    key = anthropic_key()
    saved = json.dumps(request(user("Hi"), assistant(call(key)), user(f"Use {key}")))

    for flags in ([], ["--json"]):
        output = check(saved, flags=flags).stdout
        assert "[redacted:" in output
        assert key[20:40] not in output


def test_json_lines_may_open_with_a_line_that_is_no_json(check):
    checked = check(f"Starting agent\n{json.dumps(BROKEN)}\n")

    assert (checked.returncode, rules(checked)) == (2, [["sibling-text"]])


def test_other_plain_ways_to_save_a_conversation(check):
    pairs = [{"request": TURN.request, "response": TURN.response}, {"request": NEEDS_THE_PRIOR}]
    chat = {"id": 7, "messages": TURN.reply()["messages"]}
    dated = "messages:\n- {role: user, content: Hi, 2026-01-01: 2026-01-02}"

    checked = check("\n".join(map(json.dumps, pairs)), json.dumps(chat), dated)

    assert rules(checked) == [[], ["tools-changed"], [], []]
