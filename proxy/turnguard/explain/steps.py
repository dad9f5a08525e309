"""Groups a conversation's exchanges into timeline steps, with the retries of a request in one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from turnguard.base.record import FindingRecord, Record
from turnguard.explain.faults import has_reply, shown_faults
from turnguard.explain.items import Item
from turnguard.explain.repairs import Repairs
from turnguard.explain.words import handling, no_content_label
from turnguard_rules.history.change import Change


@dataclass(slots=True, eq=False)
class Step:
    tries: list[Record]
    """This is one request, or a run of identical requests that failed in the same way."""
    number: int = 0
    """This is the first try's position in the conversation, from 1."""
    parent: str | None = None
    """This is the linked exchange, or else the exchange whose reply the request sends back."""
    parent_number: int | None = None
    is_fork: bool = False
    """This is True if the request continues a response other than the latest."""
    is_thread: bool = False
    has_content: bool = False
    unseen: int = 0
    """This counts the messages before `sent` that no earlier step shows."""
    sent: list[Item] = field(default_factory=list)
    received: list[Item] = field(default_factory=list)
    edits: list[Change] = field(default_factory=list)
    """These are the request's changes to the history that was sent before."""
    repairs: Repairs = field(default_factory=lambda: Repairs([], []))
    findings: list[FindingRecord] = field(default_factory=list)
    """These are the findings that no earlier step has shown."""
    repeated: list[FindingRecord] = field(default_factory=list)

    @property
    def record(self) -> Record:
        return self.tries[-1]

    @property
    def remarks(self) -> list[str]:
        """Returns a short label for each thing that is unusual about the step."""
        remarks = {
            "on a thread": self.is_thread,
            "probable link": self.record["link"] == "probable",
            "not linked": self.record["link"] == "none",
            handling(self.record): handling(self.record),
            "resumes the turn": self.has_content and not self.sent and self.parent,
            no_content_label(self.record): not self.has_content,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def sort_findings(self, explained: set[str]) -> None:
        for finding in shown_faults(self.record):
            (self.repeated if finding["incident"] in explained else self.findings).append(finding)
        explained.update(finding["incident"] for finding in self.findings)


def group_retries(records: Iterable[Record]) -> list[Step]:
    steps: list[Step] = []
    for record in records:
        if steps and _is_retry(record, steps[-1].record):
            steps[-1].tries.append(record)
        else:
            steps.append(Step([record]))
    return steps


def _is_retry(record: Record, before: Record) -> bool:
    if has_reply(record) or has_reply(before) or record["request_digest"] is None:
        return False
    return all(record[key] == before[key] for key in ("request_digest", "outcome", "status"))
