"""Repairs the requests in one file, and checks the text that results."""

import io
from dataclasses import dataclass
from typing import NamedTuple

from turnguard.files.checking import FileChecker, Outcome, Result
from turnguard.files.complaints import BrokenFileError, NoRequestError
from turnguard.files.draft import Draft
from turnguard.files.line_history import LineHistory
from turnguard.files.recorded import Source
from turnguard.files.text import Text
from turnguard_rules.engine import raise_any
from turnguard_rules.model.edit import Safety
from turnguard_rules.model.shape import Object
from turnguard_rules.repairs.engine import Repair, repair_request


class Repaired(NamedTuple):
    result: Result
    """The request as it was, in the file as it was."""
    repair: Repair


@dataclass(frozen=True, slots=True)
class FixedFile:
    data: bytes
    repaired: list[Repaired]
    left: list[Outcome]
    """What `check` has to say of `data`."""

    @property
    def unsafe_fixes(self) -> int:
        """How many of the findings that are left have one."""
        findings = (f for result in self.left if isinstance(result, Result) for f in result.shown)
        return sum(f.fix is not None and f.fix.safety is Safety.UNSAFE for f in findings)


def fix_file(data: bytes, checker: FileChecker, unsafe: bool) -> FixedFile:
    """Raises BrokenFileError for a file that cannot be read whole, or written back."""
    remarks, blocks = _read(data, checker)
    repairs = (_repair(r, unsafe) for r in remarks if isinstance(r, Result) and r.shown)
    if not (repaired := [each for each in repairs if each.repair.edits]):
        return FixedFile(data, [], remarks)
    file = Text(io.BytesIO(data))
    draft = Draft(file.lines())
    for result, repair in repaired:
        source = result.recorded.source
        source.write(draft, repair)
        blocks += _blocks(source, repair.request) - _blocks(source, repair.original)
    fixed = file.encoded(draft.text())
    left, blocks_now = _read(fixed, checker)
    if blocks_now != blocks:
        raise BrokenFileError("its lines are linked so that the repair would lose part of it")
    return FixedFile(fixed, repaired, left)


def _read(data: bytes, checker: FileChecker) -> tuple[list[Outcome], int]:
    """What there is to say of a file, and how many blocks its lines hold."""
    remarks, counts = [], []
    for outcome in checker.check(io.BytesIO(data)):
        if isinstance(outcome, BrokenFileError) and outcome.is_failure:
            raise outcome
        if isinstance(outcome, Result):
            counts.append(_blocks(outcome.recorded.source, outcome.replayed.exchange.request.whole))
        if not isinstance(outcome, Result) or outcome.is_remarkable:
            remarks.append(outcome)
    if not counts:
        raise NoRequestError
    return remarks, sum(counts)


def _blocks(source: Source, request: Object) -> int:
    # A request in one document takes its edits as they are, so nothing of it can go astray.
    return source.blocks_in(request) if isinstance(source, LineHistory) else 0


def _repair(result: Result, unsafe: bool) -> Repaired:
    exchange = result.replayed.exchange
    assert exchange.checked
    repair = repair_request(exchange.checker, exchange.request, exchange.checked, unsafe=unsafe)
    raise_any(repair.faults)
    return Repaired(result, repair)
