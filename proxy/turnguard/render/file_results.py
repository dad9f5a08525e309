"""Collects the outcomes of `turnguard check` for a SARIF or JUnit file."""

from turnguard.explain.values import preview
from turnguard.files import checking
from turnguard.files.errors import Unchecked
from turnguard.files.names import STDIN
from turnguard.render.results import Result, Results, Subject

# A broken file can have an error on every line, and the terminal already shows them all.
MAX_COMPLAINTS = 20


class FileResults(Results):
    def __init__(self, checker: checking.FileChecker) -> None:
        super().__init__()
        self._checker = checker

    def add_outcome(self, file: str, outcome: checking.Outcome) -> None:
        subject = self.subject("" if file == STDIN else file)
        if isinstance(outcome, checking.CheckedRequest):
            return self._add_request(subject, outcome)
        if isinstance(outcome, Unchecked):
            texts, text = subject.gaps, f"Not checked: model requests to {outcome.api}."
        else:
            texts = subject.errors if outcome.is_failure else subject.gaps
            text = f"{subject.file or '<stdin>'}{outcome.position}: {outcome}"
        text = self._checker.redactor.text(text)
        if len(texts) < MAX_COMPLAINTS and text not in texts:
            texts.append(text)
        return None

    def _add_request(self, subject: Subject, outcome: checking.CheckedRequest) -> None:
        subject.checked += 1
        replayed, rejection = outcome.replayed, outcome.replayed.rejection
        for finding in outcome.shown:
            fails = outcome.blocks(finding)
            result = Result.of_finding(outcome.finding_json(finding), fails)
            self.add(subject, result, outcome.line(finding.path))
        if rejection and not rejection.finding:
            result = Result.of_rejection(rejection.as_json(replayed.redactor.text))
            self.add(subject, result, outcome.line(rejection.path))
        elif not rejection and replayed.error is not None:
            answer = preview(replayed.redactor.text(replayed.error))
            self.add(subject, Result.of_failure(f"The request failed. {answer}"), outcome.line())
