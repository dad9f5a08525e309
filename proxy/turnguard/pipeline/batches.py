"""Checks the items of a message batch, each by itself."""

from dataclasses import replace

from turnguard_rules import Finding
from turnguard_rules.checker import UNREAD, Checker, Request
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.engine import Fault, by_severity
from turnguard_rules.model.shape import as_list, as_object, as_text, shown

# A batch can hold 100,000 items that one bug broke alike.
MAX_FINDINGS = 100


def check_batch(checker: Checker, batch: Request) -> tuple[list[Finding], list[Fault]]:
    """The API refuses only the item at fault, so nothing but a secret may stop the batch."""
    findings: list[Finding] = []
    faults: list[Fault] = []
    for index, item in enumerate(map(as_object, as_list(batch.whole.get("requests")))):
        checked = checker.check(batch._replace(body=as_object(item.get("params"))), UNREAD)
        faults += checked.faults
        name = shown(as_text(item.get("custom_id"))) or index
        findings += [
            replace(
                found,
                path=("requests", index, "params", *found.path),
                message=f"In item {name}: {found.message}",
                tentative=found.rule != secret_in_request.id,
            )
            for found in checked.findings
        ]
    # Whatever can block must be among those that are kept.
    kept = sorted(by_severity(findings), key=lambda f: not checker.policy.blocks(f))
    return kept[:MAX_FINDINGS], faults
