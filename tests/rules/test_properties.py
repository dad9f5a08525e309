from contextlib import suppress
from functools import reduce
from itertools import count

import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.builders import (
    CACHE,
    CODE_EXECUTION,
    CONTAINER,
    MODEL,
    QUESTION,
    STOCK_FROM_CODE,
    WEB_SEARCH,
    Exchange,
    assistant,
    call,
    code,
    code_call,
    code_result,
    compaction,
    events,
    fallback,
    image,
    message,
    request,
    response,
    result,
    server_call,
    server_result,
    sse,
    text,
    thinking,
    user,
)
from tests.rules.harness import NOW, Watcher, errors
from turnguard_rules import ContinuationError, build_continuation, check, pending_server_calls
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import as_object
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.vocabulary import BLOCK_TYPES
from turnguard_rules.wire.assembler import Assembler

pytestmark = pytest.mark.slow

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    suppress_health_check=list(HealthCheck),
)
TOOLS = [WEB_SEARCH, CODE_EXECUTION, STOCK_FROM_CODE]


@st.composite
def scripts(draw):
    """The responses of one valid conversation."""
    ids, answers = count(), []

    def prose():
        kinds = draw(st.lists(st.sampled_from(["thinking", "text", "search"]), max_size=2))
        for kind, n in zip(kinds, ids, strict=False):
            yield from {
                "thinking": [thinking(f"Step {n}.", f"sig_{n}")],
                "text": [text(f"Note {n}.")],
                "search": [server_call(f"srvtoolu_{n}"), server_result(f"srvtoolu_{n}")],
            }[kind]

    def calls(build=call, **fields):
        return [build(f"toolu_{next(ids)}", **fields) for _ in range(draw(st.integers(1, 3)))]

    def say(deferred, *blocks, **fields):
        answers.append(response(*deferred, *blocks, id=f"msg_{next(ids)}", **fields))

    deferred = []
    steps = st.sampled_from(["client", "mixed", "paused", "code", "end"])
    for step in draw(st.lists(steps, min_size=1, max_size=6)):
        id = f"srvtoolu_{next(ids)}"
        if step == "client":
            say(deferred, *prose(), *calls())
        elif step == "mixed":
            say(deferred, *prose(), server_call(id), *calls())
        elif step == "paused":
            say(deferred, *prose(), server_call(id), stop_reason="pause_turn")
        elif step == "code":
            say(deferred, *prose(), code(id), *calls(code_call, source=id), container=CONTAINER)
            for _ in range(draw(st.integers(0, 2))):
                say([], *calls(code_call, source=id))
        else:
            say(deferred, *prose(), f"Answer {id}.")
        closing = {"mixed": server_result, "paused": server_result, "code": code_result}
        deferred = [closing[step](id)] if step in closing else []
    return answers


@seeded
@given(scripts(), st.data())
def test_valid_conversations_have_no_finding(script, data):
    reply = data.draw(st.sampled_from([Exchange.reply, Exchange.reply_on_thread]))
    watcher, body = Watcher(), request(user(QUESTION), tools=TOOLS)
    for answer in script:
        assert watcher.see(body, answer) == []
        turn = Exchange(body, answer)
        blocks = data.draw(st.permutations(turn.results))
        body = reply(turn, *(["More."] if answer["stop_reason"] == "end_turn" else blocks))
        assert watcher.review(body).findings == []
        assert check(body) == []


@seeded
@given(scripts(), st.data())
def test_a_valid_conversation_seen_only_in_part_has_no_error(script, data):
    reply = data.draw(st.sampled_from([Exchange.reply, Exchange.reply_on_thread]))
    watcher, body = Watcher(), request(user(QUESTION), tools=TOOLS)
    for answer in script:
        if credential := data.draw(st.sampled_from(["key", "old key", None])):
            watcher.see(body, answer, credential)
        turn = Exchange(body, answer)
        body = reply(turn, *(["More."] if answer["stop_reason"] == "end_turn" else []))
        assert errors(watcher.review(body).findings) == []
        assert errors(check(body, prior_response=answer)) == []
        assert errors(check(body, turn.request, answer)) == []


@seeded
@given(scripts())
def test_what_build_continuation_returns_passes_check(script):
    body = request(user(QUESTION), tools=TOOLS)
    for answer in script:
        turn = Exchange(body, answer)
        if answer["stop_reason"] == "end_turn":
            assert pending_server_calls(body["messages"], answer) == {}
            body = turn.reply("More.")
            continue
        body = body | build_continuation(
            body["messages"], answer, TOOLS, turn.results, container=body.get("container")
        )
        assert check(body, turn.request, answer) == []


FEW_IDS = st.sampled_from("ab")
BLOCKS = st.one_of(
    *(st.builds(build, FEW_IDS) for build in (call, result, server_call, server_result, code)),
    st.builds(code_call, FEW_IDS, FEW_IDS),
    st.builds(result, FEW_IDS, st.just([image()])),
    st.builds(result, FEW_IDS, status=st.just("running")),
    st.sampled_from([text(), text(""), text(cache_control=CACHE), thinking(signature="")]),
    st.sampled_from([compaction(), fallback(), {"type": "robot_use", "id": "a"}]),
)
PIECES = st.one_of(
    st.builds(
        lambda role, blocks: [message(role, *blocks)],
        st.sampled_from(["user", "assistant", "system"]),
        st.lists(BLOCKS, max_size=3),
    ),
    st.builds(lambda id: [assistant(call(id)), user(result(id))], FEW_IDS),
    st.just([assistant("Four."), user(QUESTION)]),
)
HISTORIES = st.lists(PIECES, max_size=4).map(lambda pieces: [m for p in pieces for m in p])
FIELDS = st.fixed_dictionaries(
    {}, optional={"tools": st.just(TOOLS), "resumption": st.just({"type": "enabled"})}
)


@settings(seeded, max_examples=500)
@given(HISTORIES, HISTORIES, HISTORIES, FIELDS, FIELDS)
def test_the_cache_changes_no_finding(shared, old, new, old_fields, new_fields):
    watcher = Watcher()
    watcher.review(request(*old, *shared, *new, **old_fields))
    for messages in ([*shared, *old], [*shared, *new], [*old, *new, *shared], [*new, *old][1:]):
        body = request(*messages, **new_fields)
        assert watcher.review(body).findings == Watcher().review(body).findings


@settings(seeded, max_examples=300)
@given(HISTORIES, HISTORIES)
def test_a_round_that_is_read_alone_is_handed_what_the_rounds_before_it_left(first, second):
    def rounds():
        return Conversation(request(*first, *second), None, Digest()).rounds

    def state(round):
        return round.turn_start, [call.path for call in round.open_calls.values()]

    in_order = list(map(state, rounds()))
    assert [state(rounds()[number]) for number in range(len(in_order))] == in_order


@settings(seeded, max_examples=500)
@given(HISTORIES, HISTORIES, st.lists(st.tuples(st.integers(0, 15), BLOCKS, st.booleans())))
def test_editing_old_messages_in_place_changes_no_finding_either(first, second, edits):
    watcher, messages = Watcher(), first + second
    watcher.review(request(*messages))
    for place, block, is_added in edits[:4] if messages else ():
        old = messages[place % len(messages)]
        kept = old["content"] if is_added and isinstance(old["content"], list) else []
        messages[place % len(messages)] = message(old["role"], *kept, block)
        body = request(*messages)
        assert watcher.review(body).findings == Watcher().review(body).findings


@pytest.mark.parametrize(
    ("before", "after", "later"),
    [
        (result("a", status="running"), result("a"), [assistant("Wait."), user(result("a"))]),
        (result("a"), text(), [assistant(code_result()), user("Go on.")]),
    ],
)
def test_an_edit_can_break_a_later_round_that_was_sound(before, after, later):
    def body(block):
        rest = [assistant("Four."), user(QUESTION)] * 2
        return request(user(QUESTION), assistant(code(), call("a")), user(block), *later, *rest)

    watcher = Watcher()
    watcher.review(body(before))
    findings = watcher.review(body(after)).findings

    assert findings == Watcher().review(body(after)).findings
    assert any(finding.path[1] > 2 for finding in findings)


@pytest.mark.parametrize("edit", ["none", "a cleared result", "a sliding window"])
def test_a_follow_up_parses_only_what_changed_and_the_last_rounds(edit, monkeypatch):
    pairs = [[assistant(call(f"t{n}")), user(result(f"t{n}", str(n)))] for n in range(100)]
    watcher, messages = Watcher(), [user(QUESTION), *(m for pair in pairs for m in pair)]

    def review(messages):
        body = SplitBody.of_bytes(orjson.dumps(request(*messages)), watcher.session.checker.cache)
        body.parse_new()
        return watcher.review(body)

    review(messages[:-2])
    if edit == "a cleared result":
        messages[4] = user(result("t1", "[cleared]"))
    elif edit == "a sliding window":
        del messages[1:21]
    parsed, loads = [], orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda text: parsed.append(text) or loads(text))

    assert review(messages).findings == []
    assert len(parsed) < 20


def survive(first, answer, second):
    """Run everything that reads a request or a response."""
    watcher = Watcher()
    watcher.see(first, answer)
    watcher.review(second, "other key")
    watcher.see(second, answer)
    return watcher.review(second).findings


def survive_as_library(first, answer, second):
    check(second, first, answer, now=NOW)
    pending_server_calls(first, answer)
    with suppress(ContinuationError):
        build_continuation([first], answer, second, second, container=first)


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), [])


ODD_VALUES = [None, True, 10**400, 0.5, "", "\ud83d", [], [None], {}, {"type": []}, nested(3000)]


def mutations(value, replacements=ODD_VALUES):
    """Copies of a JSON container with one position replaced."""
    for key in range(len(value)) if isinstance(value, list) else value:
        inside = mutations(value[key], replacements) if isinstance(value[key], list | dict) else ()
        for replacement in (*replacements, *inside):
            copy = value.copy()
            copy[key] = replacement
            yield copy


REFERENCE = {"type": "tool_reference", "tool_name": "stock"}
ADDITION = {"type": "tool_addition", "tool": {"definition": WEB_SEARCH}}
MCP_CALL = {"type": "mcp_tool_use", "id": "mcp_1", "name": "find", "server_name": "shop"}
RICH = Exchange(
    request(
        assistant(compaction(tool_changes=[ADDITION])),
        user(QUESTION),
        tools=[CODE_EXECUTION, STOCK_FROM_CODE, {"type": "mcp_toolset", "mcp_server_name": "shop"}],
        mcp_servers=[{"name": "shop"}],
        system=[text(cache_control=CACHE)],
    ),
    response(
        fallback(to=MODEL),
        thinking(),
        text(),
        server_result("srv_0", content={"type": "a_error", "tool_references": [REFERENCE]}),
        MCP_CALL,
        code(),
        code_call(toolset_name="shop"),
        container=CONTAINER,
    ),
)
ANSWER = result(content=[REFERENCE], is_error=True, status="running", cache_control=CACHE)


@pytest.mark.parametrize("reply", [Exchange.reply, Exchange.reply_on_thread])
def test_no_odd_value_in_a_request_raises(reply):
    body = reply(RICH, ANSWER, container={"id": CONTAINER}, resumption={"type": "disabled"})
    for odd in mutations(body):
        survive(RICH.request, RICH.response, odd)


def test_no_odd_value_in_the_prior_exchange_raises():
    for odd in mutations(RICH.request):
        survive(odd, RICH.response, RICH.reply())
    for odd in mutations(RICH.response):
        survive(RICH.request, odd, RICH.reply())
        survive_as_library(RICH.request, as_object(odd), RICH.reply_on_thread())


def test_two_deep_values_are_never_compared():
    def deep_request():
        opened = assistant({**MCP_CALL, "server_name": nested(3000)})
        return request(user(QUESTION), opened, mcp_servers=[{"name": nested(3000)}])

    assert errors(survive(deep_request(), response(), deep_request())) == []


def test_no_odd_value_in_a_stream_event_raises():
    whole = list(events(response(thinking(), call(), fallback(), container=CONTAINER)))
    for kind in ("citations_delta", "compaction_delta"):
        whole.insert(2, {"type": "content_block_delta", "index": 0, "delta": {"type": kind}})
    values = [None, True, 1, "", "message_start", [], [None], {}, {"type": []}, nested(200)]
    for odd in mutations(whole, values):
        data = b"".join(b"data: " + orjson.dumps(event) + b"\n\n" for event in odd)
        Watcher().see_stream(request(user(QUESTION)), data)


KEYS = st.sampled_from(
    ["messages", "role", "content", "type", "id", "tool_use_id", "name", "tools", "thread", "text"]
)
WORDS = st.sampled_from(["user", "assistant", "continue", "a", "\ud83d", *sorted(BLOCK_TYPES)])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@seeded
@given(JSON, JSON, JSON, HISTORIES)
def test_no_json_value_raises(first, answer, second, history):
    survive_as_library(request(first), response(content=answer), [second])
    survive(request(*history, first), response(content=answer), request(second, *history))


@seeded
@given(st.lists(st.binary(max_size=20) | st.sampled_from(sse(events(RICH.response)).split(b"\n"))))
def test_no_bytes_make_the_assembler_raise(lines):
    assembler = Assembler()
    assembler.feed(b"\n\n".join(lines))
    assert isinstance(assembler.message()["content"], list)
