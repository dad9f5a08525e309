"""The checks, for a caller who holds the conversation."""

from turnguard_rules.conversation import Conversation
from turnguard_rules.digest import Digest
from turnguard_rules.engine import review
from turnguard_rules.finding import Finding
from turnguard_rules.link import Candidate, Link, LinkKind, Trail, anchors_of, context_of, link
from turnguard_rules.plain import plain
from turnguard_rules.recall import Recall
from turnguard_rules.reply import Reply
from turnguard_rules.shape import Json, Object, as_list, as_object
from turnguard_rules.turn import Call

_DIGEST = Digest()
_UNLINKED = Link(LinkKind.NONE, "no prior response was given")


def check(
    request: object,
    prior_request: object = None,
    prior_response: object = None,
    *,
    now: float | None = None,
) -> list[Finding]:
    """Check a request body, or a bare list of messages. The most severe findings come first.

    Give the previous response to compare the request with it, and the request that it
    answered to compare `tools` and `system` too. `now` is a Unix time, for container expiry.
    """
    body, whole = as_body(plain(request))
    found = _UNLINKED
    if prior_response is not None:
        found = _link(body, plain(prior_request), as_object(plain(prior_response)))
    outcome = review(body, found, _DIGEST, now, messages_only=not whole)
    for _, fault in outcome.faults:
        raise fault
    return outcome.findings


def as_body(value: Json) -> tuple[Object, bool]:
    """A request body, and whether more than its messages is known."""
    return ({"messages": value}, False) if isinstance(value, list) else (as_object(value), True)


def _link(body: Object, prior_request: Json, response: Object) -> Link:
    trail = Trail.read(body, "", _DIGEST)
    prior_body, whole = as_body([] if prior_request is None else prior_request)
    asked = Conversation(prior_body, None, _DIGEST, messages_only=not whole)
    reply = Reply(asked, None, response)
    context = trail.context if prior_request is None else context_of(reply, "", _UNLINKED)
    recall = Recall()
    recall.save(Candidate(reply.turn, context, "", ""), anchors_of(reply, context))
    return link(trail, recall.lookup)


def pending_server_calls(*history: object) -> dict[str, Call]:
    """The server calls that have no result yet, by id.

    Give responses or messages, oldest first, one by one or in lists.
    """
    items = [item for part in map(plain, history) for item in as_list(part) or [part]]
    messages = [{"role": "assistant", **as_object(item)} for item in items]
    last = Conversation({"messages": messages}, None, _DIGEST).last
    still_open = last.carried.open_calls if last.user_messages else last.open_calls
    return {id: Call.of(block) for id, block in still_open.items()}
