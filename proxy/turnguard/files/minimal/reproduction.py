"""Builds a minimal export: anonymises exchanges, then shrinks them while the fault remains."""

import io
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import orjson

from turnguard.base.record import FindingRecord
from turnguard.config.settings import Settings
from turnguard.files.checking import CheckedRequest, FileChecker
from turnguard.files.minimal import NoMinimalExportError
from turnguard.files.minimal.error_message import paths_in, renumbered, without_user_words
from turnguard.files.minimal.placeholders import Placeholders
from turnguard.files.minimal.shrinking import moved, removed, shrunk
from turnguard_rules import RULES, Severity
from turnguard_rules.model.paths import Path, dotted, parse_path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.repairs.refused_blocks import REJECTED
from turnguard_rules.wire.errors import read_error

_BETA = re.compile(r"[a-z\d-]+-(?:\d{4}-\d\d-\d\d|\d{8})")
_VERSION = re.compile(r"\d{4}-\d\d-\d\d")
_MESSAGE: Path = ("response", "body", "error", "message")
_RECORDED_FINDING: Path = ("record", "findings", 0)


class _Found(NamedTuple):
    rule: str
    path: Path
    kind: tuple[str, ...]
    """The details that tell this case of the rule from its other cases."""


def minimal(exchanges: Sequence[Object], fault: FindingRecord) -> list[Object]:
    """Returns a minimal copy of exported `exchanges`, the last of which has the fault."""
    placeholders, rule = Placeholders(), fault["rule"]
    replaced = [_replaced(exchange, placeholders) for exchange in exchanges]
    last, record = replaced[-1], exchanges[-1]["record"]
    path = parse_path(fault["path"]) if fault["path"] not in ("", "body") else ()
    bodies = as_object(last["request"]["body"]) | {"response": value_at(last, ("response", "body"))}
    path = placeholders.path(path, bodies)
    if record["rejection"] and (record["rejection"]["rule"] or REJECTED) == rule:
        last["response"] = _refusal(exchanges[-1], placeholders)
    # `check` uses a recorded finding only for a rule that it cannot run again on an export.
    carried = last["record"] | {"findings": [_generic_finding(fault, path)]}
    checker = FileChecker(Settings())
    for candidate in (last, last | {"record": carried}):
        case = _Case([*replaced[:-1], candidate], checker, _Found(rule, path, ()))
        if started := case.started():
            return shrunk(started).exchanges
    raise NoMinimalExportError(
        f"`check` does not find {rule} once the text is replaced, so there is no minimal export. "
        "The fault rests on the text itself, on a setting, or on an exchange that is not stored"
    )


@dataclass(frozen=True)
class _Case:
    exchanges: list[Object]
    checker: FileChecker
    fault: _Found
    rules: Set[str] = frozenset()
    """The rules that `check` reports. A smaller case must not trigger any other rule."""

    def started(self) -> Self | None:
        found, rules = self._check()
        alike = [each for each in found if each.rule == self.fault.rule]
        fault = min(alike, key=lambda each: each.path != self.fault.path, default=None)
        return replace(self, fault=fault, rules=rules) if fault else None

    def without(self, paths: Set[Path]) -> Self | None:
        number, last = len(self.exchanges) - 1, self.exchanges[-1]
        message = as_text(value_at(last, _MESSAGE))

        def whole(path: Path) -> Path:
            if path[:1] == ("response",):
                return number, "response", "body", *path[1:]
            return number, "request", "body", *path

        def after(path: Path) -> Path:
            return path and (path[0], *moved(whole(path), paths)[len(whole(path[:1])) :])

        needed = [*map(whole, (self.fault.path, *paths_in(message)))]
        needed += [(number, "response")] * bool(message)
        if any(path[:n] in paths for path in needed for n in range(len(path) + 1)):
            return None
        exchanges, fault = removed(self.exchanges, paths), self.fault
        fault = fault._replace(path=after(fault.path))
        exchanges[-1] = last = dict(exchanges[-1])
        if message:
            error = last["response"]["body"]["error"] | {"message": renumbered(message, after)}
            last["response"] = last["response"] | {"body": {"type": "error", "error": error}}
        if carried := value_at(last, _RECORDED_FINDING):
            moved_finding = carried | {"path": dotted(fault.path) or "body"}
            last["record"] = last["record"] | {"findings": [moved_finding]}
        if _outline(last) != _outline(self.exchanges[-1]):
            return None
        smaller = replace(self, exchanges=exchanges, fault=fault)
        found, rules = smaller._check()
        return replace(smaller, rules=rules) if fault in found and rules <= self.rules else None

    def _check(self) -> tuple[list[_Found], set[str]]:
        """Returns the findings of the last exchange, and the rules reported for any exchange."""
        file = io.BytesIO(orjson.dumps({"exchanges": self.exchanges}))
        results = [each for each in self.checker.check(file) if isinstance(each, CheckedRequest)]
        if len(results) != len(self.exchanges):
            return [], set()
        last = results[-1].replayed
        refusal = last.rejection
        found = [
            _Found(f.rule, f.path, (f.severity, f.source, _unnumbered(f.hint)))
            for f in last.findings
            if refusal is None or refusal.finding is f
        ]
        if refusal and not refusal.finding:
            found.append(_Found(REJECTED, refusal.path, (refusal.kind, _unnumbered(refusal.hint))))
        shown = (f for result in results for f in result.replayed.findings)
        return found, {f.rule for f in shown if f.severity is not Severity.NOTE}


def _replaced(exchange: Object, placeholders: Placeholders) -> Object:
    body, record = exchange["request"]["body"], exchange["record"]
    if isinstance(body, dict):
        # A cloud has the model in its URL, which also names the user's project.
        body = placeholders.body({"model": record["model"]} | body if record["model"] else body)
    request = {
        "path": "/v1/messages",
        "headers": _headers(exchange["request"]["headers"]),
        "body": body if isinstance(body, dict) else None,
    }
    replaced: Object = {"request": request, "record": {"time": record["time"]}}
    answer = as_object(exchange["response"]["body"])
    if record["status"] == 200 and "content" in answer:
        replaced["response"] = {"status": 200, "body": placeholders.body(answer)}
    return replaced


def _headers(sent: dict[str, str]) -> dict[str, str]:
    """Keeps only the headers that rules read."""
    sent = {name.lower(): value for name, value in sent.items()}
    headers = {
        "anthropic-version": "".join(_VERSION.findall(sent.get("anthropic-version", ""))),
        "anthropic-beta": ",".join(_BETA.findall(sent.get("anthropic-beta", ""))),
        "user-agent": "claude-cli/0" * sent.get("user-agent", "").startswith("claude-cli/"),
    }
    return {name: value for name, value in headers.items() if value}


def _refusal(exchange: Object, placeholders: Placeholders) -> Object:
    record, headers = exchange["record"], exchange["request"]["headers"]
    status = 413 if record["status"] == 413 else 400
    error = read_error(status, exchange["response"]["body"] or record["api_error"])
    others = [record["path"], *headers.values()]
    kind, message, code = (
        without_user_words(text, placeholders, others)
        for text in (error.type, error.message or record["api_error"] or "", error.code)
    )
    details = {"details": {"error_code": code}} if code else {}
    body = {"type": "error", "error": {"type": kind, "message": message, **details}}
    return {"status": status, "body": body}


def _generic_finding(fault: FindingRecord, path: Path) -> Object:
    """Rebuilds a finding with generic text, since its own message can name the user's tools."""
    rule = RULES.get(fault["rule"])
    return {
        "rule": fault["rule"],
        "severity": fault["severity"],
        "source": fault["source"],
        "path": dotted(path) or "body",
        "message": rule.summary if rule else "A team's own rule found this.",
        "hint": f"`turnguard rules {fault['rule']}` has the fix.",
    }


def _outline(exchange: Object) -> tuple[list[Json], bool]:
    """Returns what shrinking must keep: the first and last roles, and any empty message."""
    messages = [*map(as_object, as_list(value_at(exchange, ("request", "body", "messages"))))]
    roles = [message.get("role") for message in messages[:1] + messages[-1:]]
    return roles, any(message.get("content") == [] for message in messages)


def _unnumbered(hint: str) -> str:
    return re.sub(r"\d+", "", hint)
