"""What the mock concludes about a loop, for one kind of turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from turnguard.render.terminal.screen import Screen

LoopOutcome = Literal["survived", "broke", "stopped", "not played"]

_STYLES = {"survived": "green", "broke": "bold red", "stopped": "yellow", "not played": "dim"}


@dataclass(frozen=True, slots=True)
class LoopVerdict:
    kind: str
    outcome: LoopOutcome
    detail: str = ""
    rule: str = ""
    """The rule that the loop broke, if `detail` is a finding."""
    is_required: bool = False
    """The kind was not played, though the user named it or the loop's requests allow it."""


def print_verdicts(screen: "Screen", verdicts: Sequence[LoopVerdict]) -> None:
    """Prints the verdicts. Call it after the findings are printed, as it only names their rules."""
    if verdicts:
        screen.heading("The mock's turns")
    width = max((len(verdict.kind) for verdict in verdicts), default=0)
    for verdict in verdicts:
        style = _STYLES["broke" if verdict.is_required else verdict.outcome]
        detail = f"{verdict.rule}, above." if verdict.rule else verdict.detail
        outcome = (verdict.outcome, style)
        screen.line(f"{verdict.kind:{width}}  ", outcome, detail and f": {detail}", indent=2)
