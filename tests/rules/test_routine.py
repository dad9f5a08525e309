"""Skipping routine rounds changes no finding, and routine messages have their ordinary facts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from tests.builders import QUESTION, assistant, call, request, result, text, thinking, user
from tests.rules.harness import Watcher
from tests.rules.test_properties import HISTORIES, ODD_VALUES, mutations
from turnguard_rules import RULES, Severity
from turnguard_rules.checks.rule import Scope
from turnguard_rules.model import split_body
from turnguard_rules.model.facts import Facts
from turnguard_rules.model.message import Message
from turnguard_rules.model.routine import is_routine_round, routine_facts

ROUND = [
    assistant(
        thinking(), text(citations=None), call("a", caller={"type": "direct"}), call("b", "look")
    ),
    user(result("a", [text()], is_error=True), result("b"), text()),
]
CHAT = [assistant("Four."), user(QUESTION)]
NEAR_MISSES = [" ", "a", "b", "a\n", "a.b", "srvtoolu_1", "x" * 201, "user", "assistant", "system"]
NEAR_MISSES += ["text", "tool_use", "tool_result", "thinking", text(), call("a"), result("a")]


def assert_unchanged(messages):
    body = request(*messages, *CHAT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(split_body, "routine_facts", lambda _: None)
        expected = Watcher().review(body).findings
    assert Watcher().review(body).findings == expected
    for message in messages:
        if facts := routine_facts(message):
            assert asdict(facts) == asdict(Facts.of(Message(0, message))) | {"is_routine": True}
    return expected


def removals(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        del (copy := value.copy())[key]
        yield copy
        for inside in removals(value[key]) if isinstance(value[key], list | dict) else ():
            (copy := value.copy())[key] = inside
            yield copy


@pytest.mark.parametrize("messages", [ROUND, CHAT])
def test_what_agents_usually_send_is_routine(messages):
    assert is_routine_round([routine_facts(message) for message in messages])


@pytest.mark.parametrize("messages", [ROUND, CHAT])
def test_no_change_to_a_routine_round_hides_an_error(messages):
    changed = [*mutations(messages, [*ODD_VALUES, *NEAR_MISSES]), *removals(messages)]

    assert sum(bool(assert_unchanged([user(QUESTION), *each])) for each in changed) > 50


@pytest.mark.parametrize(
    "rule", [rule for rule in RULES.values() if rule.scope is Scope.ROUND], ids=lambda rule: rule.id
)
def test_a_rules_bad_example_is_still_found_in_an_old_round(rule):
    """If this fails for a new rule, make the schemas in `routine.py` refuse what it reports."""
    findings = assert_unchanged(json.loads(rule.example("Bad"))["messages"])

    assert rule.id == "thinking-changed" or Severity.ERROR in [f.severity for f in findings]


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(HISTORIES, st.sampled_from([ROUND, CHAT]), HISTORIES)
def test_what_comes_before_a_routine_round_can_still_make_it_wrong(before, routine, after):
    assert_unchanged([*before, *routine, *after])
