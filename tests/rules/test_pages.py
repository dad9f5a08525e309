"""Each rule's docstring is its manual page, and its examples are true."""

import json
import re

import pytest

from tests.builders import (
    QUESTION,
    assistant,
    programmatic_turn,
    request,
    response,
    sse,
    text,
    thread_request,
    tool,
    user,
)
from tests.rules.harness import Watcher
from turnguard.redaction import Redactor
from turnguard_rules import RULES
from turnguard_rules.checks.rule import Needs
from turnguard_rules.wire.body import parse_body

PRIOR = "After this response"
each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def sections(rule):
    _, *parts = re.split(r"^## (.+)\n", rule.page, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def findings_of(rule, heading):
    asked = request(user(QUESTION), tools=[tool()])
    if Needs.WIRE in rule.needs:
        return Watcher().see_stream(asked, sse(json.loads(rule.example(heading))))
    body, watcher = parse_body(rule.example(heading).encode()), Watcher()
    if rule.id == "thread-forgotten":
        watcher.see(
            asked | {"thread": {"type": "create"}}, response("Hi.", usage={"input_tokens": 23000})
        )
        return watcher.see(thread_request("msg_1", user("Well?")), body)
    if rule.id == "open-call-budget":
        turn = programmatic_turn()
        return Watcher(turn, max_round_trips=0).see(turn.reply(), body)
    if Needs.REPLY in rule.needs:
        return watcher.see(asked, body)

    if PRIOR in sections(rule):
        good = json.loads(rule.example("Good"))
        cut = max(i for i, m in enumerate(good["messages"]) if m["role"] == "assistant")
        watcher.see({**good, "messages": good["messages"][:cut]}, json.loads(rule.example(PRIOR)))
    return watcher.review(body, scan=Redactor(b"key").find).findings


@each_rule
def test_a_page_has_all_its_sections(rule):
    parts = sections(rule)
    assert [name for name in parts if name not in (PRIOR, "Fix")] == [
        "Why it matters",
        "Bad",
        "Good",
        "Evidence",
    ]
    assert all(part.strip() for part in parts.values())
    assert rule.summary.endswith(".")


@each_rule
def test_evidence_can_be_followed(rule):
    assert "](https://" in sections(rule)["Evidence"]
    for line in sections(rule)["Evidence"].splitlines():
        assert re.fullmatch(r"- (\[[^\]]+\]\(https://\S+\)|[^\[\]]+\.)", line)


# Examples that cannot show one fault without another.
ALSO = {
    ("block-role-mismatch", "Bad"): ["tool-result-missing"],
    ("container-expired", "Good"): ["container-missing"],
}


@each_rule
def test_the_bad_example_breaks_the_rule(rule):
    rules = [finding.rule for finding in findings_of(rule, "Bad")]
    assert rules == [rule.id, *ALSO.get((rule.id, "Bad"), [])]


@each_rule
def test_the_good_example_does_not(rule):
    rules = [finding.rule for finding in findings_of(rule, "Good")]
    assert rules == ALSO.get((rule.id, "Good"), [])


@pytest.mark.parametrize(
    "rule", [r for r in RULES.values() if Needs.WIRE not in r.needs], ids=lambda rule: rule.id
)
@pytest.mark.parametrize("after", [0, 2])
def test_having_checked_one_example_changes_no_finding_in_the_other(rule, after):
    """A rule that judges a round by what is outside it would be skipped with that round."""
    chat = [user("Hi."), assistant("Hello."), user("Well?"), assistant("Yes.")]
    examples = [json.loads(rule.example(heading)) for heading in ("Good", "Bad")]
    bodies = [
        body | fields | {"messages": [*chat, *body.get("messages", []), *chat[1 : 1 + after]]}
        for body in examples
        for fields in ({}, {"model": "other"}, {"system": [text("")]}, {"tools": []})
    ]
    watcher = Watcher()
    cold = [Watcher().review(body) for body in bodies]

    for body, expected in [*zip(bodies, cold, strict=True)] * 2:
        assert watcher.review(body).findings == expected.findings
