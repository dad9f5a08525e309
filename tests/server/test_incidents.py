import pytest
from aiohttp import web

from tests.builders import call, client_turn, request, response, result, user
from tests.redaction.made_up import anthropic_key
from turnguard.base.record import incidents_of, is_flagged, shown_findings, was_rejected
from turnguard.pipeline import records
from turnguard.testing.api import error
from turnguard_rules.rejections.rejection import MAX_TEXT_LENGTH

TURN = client_turn()
ERROR, WARNING = TURN.reply("Never mind."), TURN.reply(result(), "Be brief.")
MISSING = "messages.1: `tool_use` ids were found without `tool_result` blocks: toolu_1."
NO_CREDIT = "Your credit balance is too low to access the Anthropic API."


@pytest.fixture
async def recorded(api, start_proxy):
    """Sends a request through a proxy that blocks nothing, and gives its record."""
    proxy = await start_proxy(mode="log")

    async def send(body, answer):
        api.will_answer(answer)
        return await proxy.record(await proxy.post(body))

    return send


@pytest.mark.parametrize(
    ("body", "status", "message", "verdict"),
    [
        (ERROR, 400, MISSING, "confirmed"),
        (ERROR, 400, "No.", "confirmed"),
        (ERROR, 400, "max_tokens: No.", "unexplained"),
        (ERROR, 400, NO_CREDIT, None),
        (ERROR, 200, None, "contradicted"),
        (ERROR, 529, "No.", None),
        (WARNING, 400, "No.", "unexplained"),
        (TURN.request, 413, "No.", "unexplained"),
        (TURN.request, 200, None, None),
    ],
)
async def test_verdicts(recorded, body, status, message, verdict):
    record = await recorded(body, error(status, message) if message else response("Four."))

    assert (record["verdict"], record["api_error"]) == (verdict, message)
    assert (record["rejection"] is not None) == (status in (400, 413))


async def test_a_400_that_a_finding_accounts_for_is_that_findings_incident(recorded):
    record = await recorded(ERROR, error(400, MISSING))

    assert incidents_of(record) == [record["findings"][0]["incident"]]


async def test_a_warning_hides_no_400_and_two_different_400s_are_two_incidents(recorded):
    messages = ["max_tokens: 9 > 8 (req_01a)", "max_tokens: 10 > 8 (req_01b)", "model: No."]

    first, again, other = [await recorded(WARNING, error(400, message)) for message in messages]

    assert incidents_of(first) == [first["incident"], first["findings"][0]["incident"]]
    assert first["incident"] == again["incident"] != other["incident"]


@pytest.mark.parametrize(("status", "message"), [(529, "Busy."), (429, "Slow."), (400, NO_CREDIT)])
async def test_an_outage_is_one_incident_and_only_identical_requests_are_retries(
    recorded, status, message
):
    questions = ["One?", "One?", "Two?"]

    records = [await recorded(request(user(words)), error(status, message)) for words in questions]

    assert len({incident for record in records for incident in incidents_of(record)}) == 1
    first, retry, other = (record["request_digest"] for record in records)
    assert first == retry != other


async def test_a_note_is_not_shown_beside_an_outage(recorded):
    await recorded(TURN.request, TURN.response)

    record = await recorded(TURN.reply(echo=[call(input={"edited": True})]), error(529, "Busy."))

    assert [finding["severity"] for finding in record["findings"]] == ["note"]
    assert (shown_findings(record), incidents_of(record)) == ([], [record["incident"]])


async def test_a_stream_that_breaks_off_is_flagged_and_is_no_rejection(recorded):
    stream = web.Response(
        text='event: ping\ndata: {"type":"ping"}\n\n', content_type="text/event-stream"
    )

    record = await recorded(TURN.request, stream)

    assert (record["outcome"], is_flagged(record), was_rejected(record)) == (
        "broke_off",
        True,
        False,
    )
    assert len(incidents_of(record)) == 1


async def test_a_healthy_request_is_not_digested(recorded):
    record = await recorded(TURN.request, TURN.response)

    assert (incidents_of(record), record["request_digest"]) == ([], None)


@pytest.mark.parametrize("lead", [0, MAX_TEXT_LENGTH - 110])
async def test_a_rejection_is_redacted_before_it_is_cut(recorded, lead):
    key = anthropic_key()
    body = request(user("Hi."), metadata={key: 1})

    record = await recorded(body, error(400, f"{'x' * lead} metadata.{key}: {key} {'y' * 2000}"))

    assert key[:24] not in str(record)
    assert len(record["rejection"]["cause"]) == MAX_TEXT_LENGTH


async def test_a_fault_in_locating_loses_no_record(recorded, monkeypatch):
    monkeypatch.setattr(records, "locate", None)

    record = await recorded(TURN.request, error(400, "No."))

    assert (record["api_error"], record["rejection"]["kind"]) == ("No.", "unknown")


async def test_a_finding_that_was_repaired_is_not_confirmed(api, start_proxy):
    proxy = await start_proxy(mode="repair")
    api.will_answer(error(400, "No."))

    record = await proxy.record(await proxy.post(TURN.reply("First this.", result())))

    assert (record["action"], record["verdict"]) == ("repaired", "unexplained")
