"""The output of `turnguard check`."""

from turnguard.base.words import counted
from turnguard.explain.values import preview
from turnguard.files.checking import Result
from turnguard.files.complaints import BrokenFileError
from turnguard.files.tally import Tally
from turnguard.redaction import Redactor
from turnguard.render.terminal.screen import SEVERITY_STYLES, Part, Screen
from turnguard_rules import Severity
from turnguard_rules.model.paths import Path


def print_result(screen: Screen, file: str, result: Result) -> None:
    if not result.is_remarkable:
        return
    replayed, redact = result.replayed, result.replayed.redactor.text
    rejection, status = replayed.rejection, result.recorded.status
    answer = preview(redact(replayed.error)) if replayed.error else ""
    for finding in result.shown:
        title: list[Part] = [(finding.severity, SEVERITY_STYLES[finding.severity])]
        title.append((f" {finding.rule}", "bold"))
        words = redact(finding.message), redact(finding.hint)
        is_confirmed = rejection is not None and rejection.finding is finding
        _print_entry(screen, file, result, title, finding.path, *words, answer * is_confirmed)
    if rejection and not rejection.finding:
        found = rejection.as_json(redact)
        cause, hint = str(found["cause"]), str(found["hint"])
        title = [(f"rejected with {status}", "bold red")]
        _print_entry(screen, file, result, title, rejection.path, cause, hint, answer)
    elif not rejection and replayed.error is not None:
        title = [(f"failed with {status}" if (status or 0) >= 400 else "failed", "bold yellow")]
        _print_entry(screen, file, result, title, (), "", "", answer)


def _print_entry(
    screen: Screen,
    file: str,
    result: Result,
    title: list[Part],
    path: Path,
    message: str,
    hint: str,
    answer: str,
) -> None:
    # Here, since it is slow to load and a healthy file needs none of it.
    from turnguard.render.terminal.excerpt import print_place

    replayed, kind = result.replayed, result.recorded.kind
    screen.line(
        (f"{file}:{result.line(path)}: ", "bold"),
        *title,
        f" at {result.location(path)}" if path else "",
        (f"  (request {result.number})" if kind == "request" else "", "dim"),
    )
    if message:
        screen.line(message, indent=2)
    body, redact = replayed.exchange.request.whole, replayed.redactor.json
    print_place(screen, path, body, replayed.answer, redact=redact)
    if hint:
        screen.line(("fix: ", "green"), hint, indent=2)
    if answer and answer.rstrip("…") not in message:
        screen.line(("recorded answer: ", "bold red"), answer, indent=2)
    screen.line()


def print_complaint(screen: Screen, file: str, error: BrokenFileError, redactor: Redactor) -> None:
    screen.line((f"{file}{error.position}: ", "bold"), redactor.text(str(error)))


def findings_of(tally: Tally) -> str:
    counts = {severity.value: tally.severities[severity] for severity in Severity}
    counts |= {"recorded rejection": tally.rejections, "other recorded failure": tally.failures}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def summary(tally: Tally) -> str:
    checked = ", ".join(counted(count, kind) for kind, count in tally.kinds.items())
    is_partial = tally.broken or tally.unchecked
    clean = "no finding, but some input was not checked" if is_partial else "nothing wrong"
    return f"Checked {checked}: {findings_of(tally) or clean}."


def print_unchecked(screen: Screen, tally: Tally) -> None:
    for api, count in tally.unchecked.items():
        requests = counted(count, "model request")
        screen.line(("Not checked: ", "bold yellow"), f"{requests} to {api}, which is another API.")
