"""Prints the probe's results, and defines their JSON form."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypedDict

from turnguard.base.words import counted
from turnguard.probe.examples import EXAMPLES
from turnguard.probe.trial import CONTROL
from turnguard.render.terminal.screen import SEVERITY_STYLES, Screen
from turnguard_rules.model.shape import Object

_VERDICT_STYLES = {"agrees": "green", "disagrees": "bold red", "inconclusive": "yellow"}


class ProbeReport(TypedDict):
    """The JSON report, which is always redacted and holds no content of any response."""

    time: str
    turnguard: str
    upstream: str
    model: str
    served_models: list[str]
    api_version: str
    sdk: str
    tool_versions: list[str]
    requests: int
    trials: list[dict[str, Any]]


def print_trial(screen: Screen, trial: Object) -> None:
    if trial["case"] == CONTROL:
        screen.heading(
            "single requests" if trial["kind"] == EXAMPLES.name else f"{trial['kind']} turn"
        )
    severity = trial["severity"] or ("valid" if trial["answer"] else "")
    # An example's case is its rule.
    case, rule = (
        (f"{trial['case']:<27}", "")
        if trial["kind"] == EXAMPLES.name
        else (f"{trial['case']:<20}", f"{trial['rule'] or '':<23}")
    )
    screen.line(
        case,
        (f"{severity:<8}", SEVERITY_STYLES.get(severity, "")),
        rule,
        f"{trial['status'] or '':<4}{trial['answer'] or '':<10}",
        (trial["verdict"], _VERDICT_STYLES[trial["verdict"]]),
        indent=2,
    )
    if trial["api_error"]:
        screen.line((f"{'API: ' if trial['status'] else ''}{trial['api_error']}", "dim"), indent=4)
    if trial["reason"]:
        screen.line((trial["reason"], "dim"), indent=4)


def print_conclusion(screen: Screen, report: ProbeReport) -> None:
    verdicts = Counter(t["verdict"] for t in report["trials"] if t["case"] != CONTROL)
    screen.heading(
        f"The API agrees with the rules on {counted(verdicts['agrees'], 'broken request')} "
        f"and disagrees on {verdicts['disagrees']}. Inconclusive: {verdicts['inconclusive']}."
    )
    for name, value in (
        ("model", f"{report['model']} (served: {_listed(report['served_models'])})"),
        ("API", f"{report['upstream']}, version {report['api_version']}"),
        ("client", f"turnguard {report['turnguard']}, {report['sdk']}"),
        ("tools", _listed(report["tool_versions"])),
        ("requests", str(report["requests"])),
    ):
        screen.line((f"{name:<10}", "dim"), value, indent=2)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"
