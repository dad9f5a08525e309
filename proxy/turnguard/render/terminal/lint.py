"""The output of `turnguard check`."""

from typing import NamedTuple

from turnguard.base.words import counted
from turnguard.explain.values import preview
from turnguard.files.checking import CheckedRequest
from turnguard.files.errors import BrokenFileError
from turnguard.files.tally import CheckTotals
from turnguard.redaction import Redactor
from turnguard.render.terminal.screen import SEVERITY_STYLES, Part, Screen
from turnguard_rules import Severity
from turnguard_rules.history.cache_losses import how_paid
from turnguard_rules.model.finding import Source
from turnguard_rules.model.paths import Path


class _Entry(NamedTuple):
    title: list[Part]
    path: Path = ()
    source: str = ""
    message: str = ""
    hint: str = ""
    answer: str = ""


def print_result(screen: Screen, file: str, result: CheckedRequest) -> None:
    if not result.is_reportable:
        return
    replayed, redact = result.replayed, result.replayed.redactor.text
    rejection, status = replayed.rejection, result.recorded.status
    answer = preview(redact(replayed.error)) if replayed.error else ""
    for finding in result.shown:
        title: list[Part] = [(finding.severity, SEVERITY_STYLES[finding.severity])]
        title.append((f" {finding.rule}", "bold"))
        words = redact(finding.message), redact(finding.hint)
        is_confirmed = rejection is not None and rejection.finding is finding
        entry = _Entry(title, finding.path, finding.source, *words, answer * is_confirmed)
        _print_entry(screen, file, result, entry)
    if rejection and not rejection.finding:
        found = rejection.as_json(redact)
        cause, hint = str(found["cause"]), str(found["hint"])
        title = [(f"rejected with {status}", "bold red")]
        entry = _Entry(title, rejection.path, rejection.source, cause, hint, answer)
        _print_entry(screen, file, result, entry)
    elif not rejection and replayed.error is not None:
        title = [(f"failed with {status}" if (status or 0) >= 400 else "failed", "bold yellow")]
        _print_entry(screen, file, result, _Entry(title, answer=answer))


def _print_entry(screen: Screen, file: str, result: CheckedRequest, entry: _Entry) -> None:
    # This is imported late, because it is slow to load and a healthy file does not need it.
    from turnguard.render.terminal.excerpt import print_place

    title, path, source, message, hint, answer = entry
    replayed, kind = result.replayed, result.recorded.kind
    screen.line(
        (f"{file}:{result.line(path)}: ", "bold"),
        *title,
        f" at {result.location(path)}" if path else "",
        (f"  (request {result.number})" if kind == "request" else "", "dim"),
        (f"  source: {source}" if source else "", "dim" if source == Source.CLIENT else "bold"),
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


def print_unplaced_answer(screen: Screen, result: CheckedRequest) -> None:
    """Warns that a repaired request's recorded rejection may have had another cause."""
    replayed = result.replayed
    if replayed.rejection and replayed.rejection.kind == "unknown":
        answer = preview(replayed.redactor.text(replayed.error or ""))
        screen.line(f"The answer before this repair named no part of the request: {answer}")
        screen.line()


def print_cache_misses(screen: Screen, tally: CheckTotals) -> None:
    """Prints one entry for each cause, because most causes affect every request."""
    for cause, seen in sorted(tally.cache_causes.items(), key=lambda item: -item[1].tokens):
        paid = how_paid(cause)
        cost = f"{counted(seen.tokens, 'token')} {paid} in {counted(seen.requests, 'request')}"
        screen.line((f"{seen.place}: ", "bold"), ("cache miss", "yellow"), f": {cause}")
        screen.line(f"{cost}. First at {seen.first['path']}: {seen.first['summary']}.", indent=2)
        screen.line()


def print_complaint(screen: Screen, file: str, error: BrokenFileError, redactor: Redactor) -> None:
    screen.line((f"{file}{error.position}: ", "bold"), redactor.text(str(error)))


def findings_of(tally: CheckTotals) -> str:
    counts = {severity.value: tally.severities[severity] for severity in Severity}
    counts |= {"recorded rejection": tally.rejections, "other recorded failure": tally.failures}
    found = [counted(count, noun) for noun, count in counts.items() if count]
    if misses := sum(cause.requests for cause in tally.cache_causes.values()):
        found.append(f"{misses:,} cache {'miss' if misses == 1 else 'misses'}")
    return ", ".join(found)


def summary(tally: CheckTotals) -> str:
    checked = ", ".join(counted(count, kind) for kind, count in tally.kinds.items())
    is_partial = tally.broken or tally.unchecked
    clean = "no finding, but some input was not checked" if is_partial else "nothing wrong"
    return f"Checked {checked}: {findings_of(tally) or clean}."


def print_unchecked(screen: Screen, tally: CheckTotals) -> None:
    for api, count in tally.unchecked.items():
        requests = counted(count, "model request")
        screen.line(("Not checked: ", "bold yellow"), f"{requests} to {api}, which is another API.")
