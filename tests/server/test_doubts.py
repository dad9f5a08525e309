"""Requests that may be legal pass block mode with a warning, and their sure neighbours do not."""

import pytest

from tests.builders import (
    QUESTION,
    assistant,
    call,
    fallback,
    message,
    request,
    response,
    result,
    thinking,
    tool,
    user,
)

ASK = user(QUESTION)
GATEWAYS = {"model": "anthropic/claude-sonnet-4.6"}
ON_BEDROCK = {"model": "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5"}
REPAIRABLE = [
    {"tools": [tool(strict=True)]},
    {"tools": [tool(), tool()]},
    {"thinking": {"type": "enabled", "budget_tokens": 2048}},
    {"temperature": 1.5},
]
NEW_ROLE = request(ASK, assistant(call()), message("environment", result()))
ENDS_ON_THINKING = request(ASK, assistant(thinking()))
RESUMES, UNKNOWN = "thinking-resumption-2026-07-17", "new-roles-2027-01-01"


@pytest.mark.parametrize(
    ("body", "beta"),
    [
        *((request(ASK, **fields | GATEWAYS), "") for fields in REPAIRABLE),
        (ENDS_ON_THINKING, RESUMES),
        (
            request(
                ASK, assistant(call("a"), fallback(), call("b")), user(result("a"), result("b"))
            ),
            "",
        ),
        (request(ASK, assistant(thinking(signature=""), fallback(), "Four."), ASK), ""),
        (NEW_ROLE, f"{RESUMES}, {UNKNOWN}"),
    ],
)
async def test_what_may_be_legal_is_forwarded_with_a_warning(api, proxy, body, beta):
    api.will_answer(response("Four."))

    answer = await proxy.post(body, headers={"anthropic-beta": beta})

    findings = (await proxy.record(answer))["findings"]
    assert (answer.action, {finding["severity"] for finding in findings}) == (
        "forwarded",
        {"warning"},
    )


@pytest.mark.parametrize(
    ("body", "beta"),
    [
        *((request(ASK, **fields | ON_BEDROCK), "") for fields in REPAIRABLE),
        (request(ASK, assistant(call()), ASK, **GATEWAYS), UNKNOWN),
        (ENDS_ON_THINKING, ""),
        (NEW_ROLE, RESUMES),
    ],
)
async def test_what_is_sure_is_blocked(proxy, body, beta):
    assert (await proxy.post(body, headers={"anthropic-beta": beta})).action == "blocked"


async def test_a_doubt_is_not_remembered_for_a_request_without_it(api, proxy):
    body = NEW_ROLE | {"messages": [*NEW_ROLE["messages"], ASK, assistant("Four."), ASK]}
    api.otherwise = response("Four.")

    answers = [await proxy.post(body, headers={"anthropic-beta": beta}) for beta in (UNKNOWN, "")]

    assert [answer.action for answer in answers] == ["forwarded", "blocked"]
