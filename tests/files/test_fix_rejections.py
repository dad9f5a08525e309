"""`fix` on files that record a rejection which no rule predicts."""

import base64
import json

import pytest

from tests import builders as b
from tests.files.histories import jsonl, messages_in, node, session
from tests.shared_data import shared_path

BAD_SIGNATURE = "messages.1.content.{}: Invalid `signature` in `thinking` block"
GIF = base64.b64encode(b"GIF89a\x01\x00\x01\x00" + bytes(20)).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": GIF}}


def refusal(words):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": words}}


def refused(words, *messages):
    request = {"path": "/v1/messages", "body": b.request(*messages)}
    return {"request": request, "response": {"status": 400, "body": refusal(words)}}


def thoughts(*first):
    said = [b.thinking(signature="Efirst"), b.thinking(signature="Esecond"), "Four."]
    return b.user("Count."), b.assistant(*first, *said), b.user("Again.")


def sent(done):
    return json.loads(done.stdout)["request"]["body"]["messages"]


def signatures(messages):
    return [block["signature"] for block in messages[1]["content"] if "signature" in block]


def test_without_unsafe_the_conversation_is_still_dead(run, save):
    done = run("fix", save(refused(BAD_SIGNATURE.format(0), *thoughts())))

    assert done.exit_code == 1
    assert signatures(sent(done)) == ["Efirst", "Esecond"]
    assert "--unsafe would fix 1 more fault" in done.stderr


def test_the_refused_block_goes_and_its_sound_neighbour_stays(run, save):
    done = run("fix", "--unsafe", save(refused(BAD_SIGNATURE.format(0), *thoughts())))
    again = run("fix", "--unsafe", save(done.stdout))

    assert (done.exit_code, signatures(sent(done))) == (0, ["Esecond"])
    assert "No fault is left" in done.stderr
    assert (again.exit_code, again.stdout) == (0, done.stdout)
    assert "nothing wrong" in run("check", "saved.json").stdout


def test_a_log_of_bare_requests_and_answers_is_repaired_once(run, save):
    logged = {"request": b.request(*thoughts()), "response": refusal(BAD_SIGNATURE.format(0))}

    done = run("fix", "--unsafe", save(logged))

    assert signatures(json.loads(done.stdout)["request"]["messages"]) == ["Esecond"]
    assert run("fix", "--unsafe", save(done.stdout)).stdout == done.stdout


def test_a_rejection_follows_its_block_through_a_safe_repair(run, save):
    safe = run("fix", save(refused(BAD_SIGNATURE.format(1), *thoughts(""))))
    checked = json.loads(run("check", "--json", save(safe.stdout)).stdout)
    unsafe = run("fix", "--unsafe", "saved.json")

    assert safe.exit_code == 1
    assert checked["rejection"]["path"] == "messages.1.content.0"
    assert (unsafe.exit_code, signatures(sent(unsafe))) == (0, ["Esecond"])


def test_a_rejection_that_a_rule_repairs_is_not_placed_again(run, save):
    words = "messages.1.content.0: text content blocks must be non-empty"

    done = run("fix", save(refused(words, *thoughts(""))))

    assert done.exit_code == 0
    assert "rejected" not in done.stderr


@pytest.mark.parametrize(
    ("words", "images", "is_replaced"),
    [
        ("Could not process image", 1, True),
        ("Could not process image", 2, False),
        ("messages.0.content.0.image: Could not process image", 2, True),
        ("prompt is too long: 300000 tokens > 200000 maximum", 1, False),
    ],
)
def test_a_file_is_not_given_up_on_a_guess(words, images, is_replaced, run, save):
    done = run("fix", "--unsafe", save(refused(words, b.user(*[IMAGE] * images, "What is it?"))))

    assert done.exit_code == (not is_replaced)
    assert done.stdout.count(GIF) == images - is_replaced


def test_a_rejection_that_the_conversation_got_past_fails_nothing(run, save):
    turn = b.mixed_turn()
    request = {"path": "/v1/messages", "body": turn.reply()}
    exchanges = [
        {"request": request | {"body": turn.request}, "response": {"body": turn.response}},
        {"request": request, "response": {"status": 400, "body": refusal("The moon is full.")}},
        {"request": request, "response": {"body": b.response("Four.")}},
    ]

    assert run("fix", save({"exchanges": exchanges[:2]})).exit_code == 1
    assert run("fix", save({"exchanges": exchanges})).exit_code == 0


def test_a_session_is_revived_once(run, save):
    *lines, _ = session(thoughts())
    words = f"API Error: 400 {json.dumps(refusal(BAD_SIGNATURE.format(0)))}"
    shown = b.assistant(b.text(words)) | {"model": "<synthetic>"}
    error = node("error", lines[-1]["uuid"], shown, isApiErrorMessage=True)

    done = run("fix", "--unsafe", save(jsonl([*lines, error])))

    assert (done.exit_code, signatures(messages_in(done.stdout))) == (0, ["Esecond"])
    assert run("fix", "--unsafe", save(done.stdout)).stdout == done.stdout


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("old-advisor-result-unreadable", [["text"]]),
        ("failover-mints-foreign-signatures", [["thinking", "text"], ["text"], ["text"]]),
    ],
)
def test_reported_cases_are_revived(name, kept, run, save):
    cases = map(json.loads, shared_path("cases/subtle.jsonl").read_text().splitlines())

    done = run("fix", "--unsafe", save(next(case for case in cases if case["name"] == name)))

    replies = json.loads(done.stdout)["exchanges"][-1]["request"]["body"]["messages"][1::2]
    assert [[block["type"] for block in reply["content"]] for reply in replies] == kept
    assert done.exit_code == 0
