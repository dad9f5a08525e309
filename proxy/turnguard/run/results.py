"""Turns a run's tally into results. A request has no source line, so they point at the command."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from turnguard.base.record import Record, shown_findings
from turnguard.base.words import counted
from turnguard.config.settings import Settings
from turnguard.explain.words import what_happened
from turnguard.render.results import Result, Results
from turnguard.run.summary import conclusion, gaps
from turnguard.run.tally import IncidentCounts, Tally
from turnguard_rules import Finding, Severity
from turnguard_rules.policy import Policy


def results_of(tally: Tally, settings: Settings, command: Sequence[str], status: int) -> Results:
    results = Results()
    subject = results.subject(_file_of(command, results.root))
    subject.checked = tally.checked + tally.batches
    for incidents in (tally.broken, tally.others):
        for result in _of_incidents(incidents, settings):
            results.add(subject, result)
        if left_out := incidents.requests_left_out:
            subject.gaps.append(f"{counted(left_out, 'more request')}: see turnguard log.")
    for verdict in tally.verdicts:
        if verdict.outcome == "broke":
            broke = Result("loop-broke", "error", verdict.kind, verdict.detail, fails=True)
            results.add(subject, broke)
        elif verdict.is_required:
            missed = Result("not-tested", "error", verdict.kind, verdict.detail, fails=True)
            results.add(subject, missed)
        elif verdict.outcome != "survived":
            subject.gaps.append(f"{verdict.kind}: {verdict.outcome}. {verdict.detail}")
    subject.gaps += [f"Not checked: {gap}" for gap in gaps(tally)]
    if tally.tested_nothing or tally.lost_records:
        results.add(subject, Result("not-tested", "error", "run", conclusion(tally), fails=True))
    elif not subject.checked:
        subject.gaps.append(conclusion(tally))
    if status:
        subject.errors.append(f"The command exited with {status}.")
    return results


def _of_incidents(incidents: IncidentCounts, settings: Settings) -> Iterator[Result]:
    for id, record in incidents.first.items():
        policy = settings.policy_for(record["tag"]).in_block_mode()
        if id == record["incident"]:
            yield _of_failure(record)
        for finding in shown_findings(record):
            if finding["incident"] == id:
                result = Result.of_finding(finding, fails=False)
                yield replace(result, fails=record["would_block"] and _blocks(policy, result))


def _of_failure(record: Record) -> Result:
    if record["rejection"]:
        return Result.of_rejection(record["rejection"])
    words = (f"{what_happened(record)}.", record["api_error"], record["failure"])
    return Result.of_failure(" ".join(filter(None, words)))


def _blocks(policy: Policy, result: Result) -> bool:
    path = tuple(result.path.split("."))
    return policy.blocks(Finding(result.rule, Severity(result.severity), path, "", ""))


def _file_of(command: Sequence[str], root: Path) -> str:
    """Returns the first repository file that the command names, or else its GitHub workflow."""
    # The variable looks like owner/repo/.github/workflows/ci.yml@refs/heads/main.
    workflow = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[-1]
    # A program in a bin folder, such as a virtual environment's, is not the user's code.
    words = command[1:] if Path(command[0]).parent.name in ("bin", ".bin") else command
    names = [*(word.partition("::")[0] for word in words), str(root / workflow)]
    # Path.is_file would raise for an argument that is too long to be a file name.
    files = filter(os.path.isfile, names)
    return next((file for file in files if Path(file).resolve().is_relative_to(root)), str(root))
