"""Streams damaged in each way that a gateway can, and the sound ones that they were made from."""

import copy
import json
import random
from functools import cache

import pytest

from tests.builders import QUESTION, call, events, request, response, sse, thinking, user
from tests.rules.harness import Watcher
from tests.shared_data import streams
from turnguard_rules.model.delivery import ViolationKind

ASKED = request(user(QUESTION), stream=True)
OWN = response(thinking(), "Let me look.", call(input={"item": "lamp"}), call("toolu_2"))
START, DELTA, STOP = "content_block_start", "content_block_delta", "content_block_stop"


def is_a(kind, inner=None):
    def test(event):
        held = event.get("delta") or event.get("content_block") or {}
        return event["type"] == kind and inner in (None, held.get("type"))

    return test


def has_json(event):
    return event.get("delta", {}).get("partial_json", "").startswith("{")


def with_inner(field, **changes):
    return lambda event: [event | {field: event[field] | changes}]


def without(key):
    return lambda event: [{k: v for k, v in event.items() if k != key}]


def dropped(_):
    return []


def doubled(event):
    return [event, event]


def raw(change):
    return lambda event: [change(sse([event]))]


def stream_fault(breach):
    return "stream-malformed", breach.name


LATE_BLOCK = {"type": START, "index": 99, "content_block": {"type": "text", "text": ""}}
ERASER = {"type": "message_delta", "delta": {"stop_reason": None}, "usage": {}}
CHUNK = b'data: {"choices": [{"delta": {"content": "Four."}}]}\n\n'
# Which events to choose from, what to put in the chosen one's place, and what must be found.
DAMAGES = {
    "no start": (is_a("message_start"), dropped, stream_fault(ViolationKind.NO_START)),
    "two starts": (is_a("message_start"), doubled, stream_fault(ViolationKind.SECOND_START)),
    "no usage at the start": (
        is_a("message_start"),
        with_inner("message", usage=None),
        stream_fault(ViolationKind.NO_USAGE),
    ),
    "no content list": (
        is_a("message_start"),
        with_inner("message", content=None),
        stream_fault(ViolationKind.NO_CONTENT_LIST),
    ),
    "no usage at the end": (
        is_a("message_delta"),
        without("usage"),
        stream_fault(ViolationKind.NO_USAGE),
    ),
    "no block start": (
        is_a(START, "tool_use"),
        dropped,
        stream_fault(ViolationKind.STOP_WITHOUT_BLOCK),
    ),
    "an index twice": (is_a(START), doubled, stream_fault(ViolationKind.INDEX_REUSED)),
    "a gap": (
        is_a(START),
        lambda e: [e | {"index": e["index"] + 1}],
        stream_fault(ViolationKind.INDEX_SKIPPED),
    ),
    "no index": (is_a(DELTA), without("index"), stream_fault(ViolationKind.NO_INDEX)),
    "a start with no text": (
        is_a(START, "text"),
        with_inner("content_block", text=None),
        stream_fault(ViolationKind.START_WITHOUT_TEXT),
    ),
    "a stray delta": (
        is_a(DELTA),
        lambda e: [e | {"index": 99}],
        stream_fault(ViolationKind.DELTA_WITHOUT_BLOCK),
    ),
    "a late delta": (
        is_a(DELTA),
        lambda e: [{"type": STOP, "index": e["index"]}, e],
        stream_fault(ViolationKind.DELTA_AFTER_STOP),
    ),
    "a wrong delta": (
        is_a(DELTA, "text_delta"),
        with_inner("delta", type="thinking_delta"),
        stream_fault(ViolationKind.DELTA_OF_WRONG_TYPE),
    ),
    "a null piece": (
        is_a(DELTA, "text_delta"),
        with_inner("delta", text=None),
        stream_fault(ViolationKind.DELTA_WITHOUT_TEXT),
    ),
    "two signatures": (
        is_a(DELTA, "signature_delta"),
        lambda e: [e, *with_inner("delta", signature="x")(e)],
        stream_fault(ViolationKind.SECOND_SIGNATURE),
    ),
    "no block stop": (is_a(STOP), dropped, stream_fault(ViolationKind.NOT_CLOSED)),
    "two block stops": (is_a(STOP), doubled, stream_fault(ViolationKind.STOP_WITHOUT_BLOCK)),
    "a block after the reason": (
        is_a("message_delta"),
        lambda e: [e, LATE_BLOCK],
        stream_fault(ViolationKind.BLOCK_AFTER_REASON),
    ),
    "a reason erased": (
        is_a("message_delta"),
        lambda e: [e, ERASER],
        stream_fault(ViolationKind.REASON_ERASED),
    ),
    "a block after the end": (
        is_a("message_stop"),
        lambda e: [e, LATE_BLOCK],
        stream_fault(ViolationKind.AFTER_THE_END),
    ),
    "no last blank line": (
        is_a("message_stop"),
        raw(lambda data: data[:-1]),
        stream_fault(ViolationKind.NO_BLANK_LINE),
    ),
    "broken JSON": (
        is_a(DELTA),
        raw(lambda data: data[:-4] + b"\n\n"),
        stream_fault(ViolationKind.NOT_JSON),
    ),
    "no name": (
        is_a(DELTA),
        raw(lambda data: data.partition(b"\n")[2]),
        stream_fault(ViolationKind.NO_NAME),
    ),
    "a wrong name": (
        is_a(DELTA),
        raw(lambda data: data.replace(b": content", b": ", 1)),
        stream_fault(ViolationKind.WRONG_NAME),
    ),
    "another API's chunk": (
        is_a(DELTA),
        raw(lambda _: CHUNK),
        stream_fault(ViolationKind.FOREIGN_EVENT),
    ),
    "no message stop": (is_a("message_stop"), dropped, ("response-incomplete", "reply")),
    "no message delta": (is_a("message_delta"), dropped, ("stop-reason-mismatch", None)),
    "another API's reason": (
        is_a("message_delta"),
        with_inner("delta", stop_reason="stop"),
        ("stop-reason-mismatch", None),
    ),
    "no signature": (is_a(DELTA, "signature_delta"), dropped, ("thinking-unsigned", None)),
    "a lost fragment": (
        has_json,
        with_inner("delta", partial_json="x"),
        ("tool-input-invalid", None),
    ),
    "a fragment twice": (has_json, doubled, ("tool-input-invalid", None)),
    "no id": (
        is_a(START, "tool_use"),
        with_inner("content_block", id=""),
        ("response-malformed", None),
    ),
}


@cache
def parsed(data):
    return [json.loads(line[5:]) for line in data.splitlines() if line.startswith(b"data:")]


def written(items):
    return b"".join(item if isinstance(item, bytes) else sse([item]) for item in items)


def findings_in(data):
    return Watcher().see_stream(ASKED, data)


def assert_flagged(damage, sound, chance):
    choose, change, (rule, subject) = DAMAGES[damage]
    place = chance.choice([n for n, event in enumerate(sound) if choose(event)])
    data = written([*sound[:place], *change(copy.deepcopy(sound[place])), *sound[place + 1 :]])

    findings = findings_in(data)

    found = [f for f in findings if f.rule == rule and subject in (None, f.subject)]
    assert found, (damage, findings)
    assert (found[0].severity, found[0].source, found[0].path[0]) == (
        "warning",
        "upstream",
        "response",
    )


@pytest.mark.parametrize("damage", DAMAGES)
def test_each_damage_is_flagged(damage):
    sound = list(events(OWN))
    assert findings_in(sse(sound)) == []
    assert_flagged(damage, sound, random.Random(damage))


@pytest.mark.parametrize("damage", DAMAGES)
def test_each_damage_to_a_recorded_stream_is_flagged(damage):
    chance = random.Random(damage)
    suitable = [parsed(data) for _, data in streams() if any(map(DAMAGES[damage][0], parsed(data)))]
    for sound in chance.sample(suitable, 8):
        assert_flagged(damage, sound, chance)


def test_no_recorded_stream_is_laid_on_the_upstream():
    for name, data in streams():
        findings = [f for f in findings_in(data) if f.rule != "server-tool-error"]
        assert [f for f in findings if f.source == "upstream"] == [], name


def test_a_stream_that_is_cut_at_any_byte_has_one_finding():
    data = sse(events(OWN))
    for cut in range(0, len(data) - 2, 7):
        assert [f.rule for f in findings_in(data[:cut])] == ["response-incomplete"], cut


def test_a_finding_names_the_event_the_block_and_the_call_that_lost_its_input():
    moved = [e | {"index": 7} if e["type"] == DELTA and e["index"] == 2 else e for e in events(OWN)]

    [finding] = findings_in(sse(moved))

    assert "event 12 (content_block_delta) names block 7, which never started" in finding.message
    assert "The call to stock (toolu_1) is left with no input." in finding.message
