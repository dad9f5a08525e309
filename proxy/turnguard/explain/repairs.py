"""Reconstructs what repair mode did to a request, with a diff for each edit."""

from dataclasses import dataclass

from turnguard.base.record import EditRecord, Record
from turnguard.explain.blocks import abridged
from turnguard.explain.history import History
from turnguard.explain.values import common_prefix_length
from turnguard_rules import check
from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.model.edit import Fix
from turnguard_rules.model.paths import parse_path
from turnguard_rules.model.shape import Object, as_list
from turnguard_rules.repairs.passes import Pass

# This is more than a page shows. Each replay copies the request's list of messages.
MAX_REPLAYED = 10


@dataclass(frozen=True, slots=True)
class ReplayedEdit:
    edit: EditRecord
    change: Change | None
    """This is None if the stored request no longer leads to the same edit."""


@dataclass(frozen=True, slots=True)
class Repairs:
    own: list[ReplayedEdit]
    repeated: list[EditRecord]
    """The client keeps its broken history, so each request needs the earlier edits again."""


def repairs_of(history: History, record: Record) -> Repairs:
    if not record["edits"]:
        return Repairs([], [])
    parent = history.continued(record)
    repeated = [edit for edit in record["edits"] if parent and _is_repeated(edit, record, parent)]
    own = [edit for edit in record["edits"] if edit not in repeated]
    # The repaired copy is not stored, so the fixes are worked out again from the original.
    body = history.request(record) if own else None
    asked = parent and history.request(parent)
    answer = history.response(parent) if parent and asked else None
    fixes = {(f.rule, f.location): f.fix for f in check(body, asked, answer)} if body else {}
    repaired = [ReplayedEdit(e, _replay(body or {}, e, fixes)) for e in own[:MAX_REPLAYED]]
    return Repairs(repaired + [ReplayedEdit(edit, None) for edit in own[MAX_REPLAYED:]], repeated)


def _is_repeated(edit: EditRecord, record: Record, parent: Record) -> bool:
    # Compare incidents, not paths, because a sliding window moves the fault.
    for finding in record["findings"]:
        if (finding["rule"], finding["path"]) == (edit["rule"], edit["path"]):
            return any(f["incident"] == finding["incident"] for f in parent["findings"])
    return edit in parent["edits"]


def _replay(
    body: Object, edit: EditRecord, fixes: dict[tuple[str, str], Fix | None]
) -> Change | None:
    fix = fixes.get((edit["rule"], edit["path"]))
    if fix is None or not edit["summary"].startswith(fix.summary):
        return None
    after = Pass(body, [fix]).after
    old, new = abridged(_differing(body, after)), abridged(_differing(after, body))
    return Change("edited", parse_path(edit["path"]), edit["summary"], ChangedPart.BLOCK, old, new)


def _differing(body: Object, other: Object) -> Object:
    """Returns the fields that differ, without the messages that both requests start or end with."""
    fields = {name: value for name, value in body.items() if value != other.get(name)}
    if "messages" in fields:
        own, theirs = as_list(body["messages"]), as_list(other.get("messages"))
        start = common_prefix_length(own, theirs)
        end = common_prefix_length(own[start:][::-1], theirs[start:][::-1])
        fields["messages"] = own[start : len(own) - end]
    return fields
