"""Repairs the requests in one file, and checks the text that results."""

import io
from dataclasses import dataclass
from typing import NamedTuple

from turnguard.files.checking import CheckedRequest, FileChecker, Outcome
from turnguard.files.editor import FileEditor
from turnguard.files.errors import BrokenFileError, NoRequestError
from turnguard.files.line_history import LineHistory
from turnguard.files.recorded import RequestSource
from turnguard.files.text import TextFile
from turnguard.pipeline.answer import conversation_name
from turnguard_rules import Finding, Severity
from turnguard_rules.engine import raise_any
from turnguard_rules.model.edit import Safety
from turnguard_rules.model.shape import Object
from turnguard_rules.repairs.engine import Repair, repair_request
from turnguard_rules.repairs.refused_blocks import refused_block


class RepairedRequest(NamedTuple):
    result: CheckedRequest
    """The original request, with its position in the original file."""
    repair: Repair


@dataclass(frozen=True, slots=True)
class FixedFile:
    data: bytes
    repaired: list[RepairedRequest]
    left: list[Outcome]
    """The outcomes of checking the repaired `data`."""
    ends_in_rejection: bool
    """Whether any conversation still ends in a rejection."""

    @property
    def unsafe_fixes(self) -> int:
        """Counts the remaining findings that have an unsafe fix."""
        results = (result for result in self.left if isinstance(result, CheckedRequest))
        fixes = (f.fix for result in results for f in (*result.shown, _refused(result)) if f)
        return sum(fix is not None and fix.safety is Safety.UNSAFE for fix in fixes)


class _CheckedFile(NamedTuple):
    outcomes: list[Outcome]
    blocks: int
    """The number of content blocks in the file's line-based histories."""
    ends_in_rejection: bool


def fix_file(data: bytes, checker: FileChecker, unsafe: bool) -> FixedFile:
    """Repairs a file. Raises BrokenFileError if it cannot be read whole or written back."""
    outcomes, blocks, ends_in_rejection = _check(data, checker)
    repairs = (_repair(r, unsafe) for r in outcomes if isinstance(r, CheckedRequest))
    if not (repaired := [each for each in repairs if each.repair.edits]):
        return FixedFile(data, [], outcomes, ends_in_rejection)
    fixed = _written(data, repaired)
    for result, repair in repaired:
        source = result.recorded.source
        blocks += _blocks(source, repair.request) - _blocks(source, repair.original)
    left, blocks_now, ends_in_rejection = _check(fixed, checker)
    if blocks_now != blocks:
        raise BrokenFileError("its lines are linked so that the repair would lose part of it")
    return FixedFile(fixed, repaired, left, ends_in_rejection)


def _written(data: bytes, repaired: list[RepairedRequest]) -> bytes:
    file = TextFile(io.BytesIO(data))
    editor = FileEditor(file.lines())
    for result, repair in repaired:
        result.recorded.source.write(editor, repair)
        if (rejection := result.replayed.rejection) and (note := result.recorded.note):
            had_errors = any(finding.severity is Severity.ERROR for finding in result.shown)
            note.write(editor, rejection, repair, had_errors)
    return file.encoded(editor.text())


def _check(data: bytes, checker: FileChecker) -> _CheckedFile:
    outcomes, counts = [], []
    ends_rejected: dict[str, bool] = {}
    for outcome in checker.check(io.BytesIO(data)):
        if isinstance(outcome, BrokenFileError) and outcome.is_failure:
            raise outcome
        if isinstance(outcome, CheckedRequest):
            exchange, rejection = outcome.replayed.exchange, outcome.replayed.rejection
            counts.append(_blocks(outcome.recorded.source, exchange.request.whole))
            is_rejected = rejection is not None and rejection.kind != "account"
            ends_rejected[conversation_name(exchange)] = is_rejected
        if not isinstance(outcome, CheckedRequest) or outcome.is_reportable:
            outcomes.append(outcome)
    if not counts:
        raise NoRequestError
    return _CheckedFile(outcomes, sum(counts), any(ends_rejected.values()))


def _blocks(source: RequestSource, request: Object) -> int:
    # Edits apply directly to a request in one document, so none of its blocks can be lost.
    return source.blocks_in(request) if isinstance(source, LineHistory) else 0


def _repair(result: CheckedRequest, unsafe: bool) -> RepairedRequest:
    exchange = result.replayed.exchange
    assert exchange.checked
    repair = repair_request(
        exchange.checker,
        exchange.request,
        exchange.checked,
        unsafe=unsafe,
        refused=_refused(result),
    )
    raise_any(repair.faults)
    return RepairedRequest(result, repair)


def _refused(result: CheckedRequest) -> Finding | None:
    replayed, checked = result.replayed, result.replayed.exchange.checked
    if not (replayed.rejection and checked):
        return None
    return refused_block(checked.conversation, replayed.rejection, replayed.error or "")
