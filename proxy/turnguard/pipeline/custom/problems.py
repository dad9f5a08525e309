"""In the worker: gives a rule its body, and makes what it yields safe for the rest of turnguard."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import orjson

from turnguard.pipeline.custom.jobs import RuleJob
from turnguard_rules import Problem, Severity
from turnguard_rules.checks.custom import CustomRule
from turnguard_rules.engine import MAX_FINDINGS_OF_A_RULE
from turnguard_rules.model.paths import Path, parse_path
from turnguard_rules.model.shape import Json, Object, as_list, as_object

# A record must stay small whatever a rule says.
MAX_TEXT_LENGTH = 2000

Found = tuple[Severity, Path, str, str]


class NotAProblemError(Exception):
    pass


class _FieldUnknown(BaseException):
    pass


class _SavedChat(dict[str, Any]):
    """A body of which a file kept only the messages. A rule that reads more of it is skipped."""

    def __missing__(self, key: str) -> NoReturn:
        raise _FieldUnknown

    def __contains__(self, key: Any) -> bool:
        return self[key] is not None

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]


def problems_of(rule: CustomRule, job: RuleJob) -> list[Found]:
    found: dict[Found, None] = {}
    with suppress(_FieldUnknown):
        for root, body in _bodies(job):
            # It is read to its end, so that a rule which never ends is a fault and blocks nothing.
            for problem in rule(body):
                if not isinstance(problem, Problem):
                    raise NotAProblemError("yielded something that is not a Problem")
                if len(found) < MAX_FINDINGS_OF_A_RULE:
                    severity = Severity(problem.severity or rule.severity)
                    path = (*root, *_place(problem.path, body))
                    found[severity, path, _text(problem.message), _text(problem.hint)] = None
    return list(found)


def _bodies(job: RuleJob) -> Iterator[tuple[Path, Object]]:
    """Each is parsed anew, so that what one rule changes no other rule sees."""
    body = orjson.loads(job.body)
    if job.is_batch:
        for index, item in enumerate(as_list(body.get("requests"))):
            yield ("requests", index, "params"), as_object(as_object(item).get("params"))
    elif job.messages_only:
        yield (), _SavedChat(body)
    else:
        yield (), ({"model": job.model} | body if job.model else body)


def _place(path: object, body: Object) -> Path:
    """The path as far as the body has it. Its last step may name a field that is missing."""
    steps = parse_path(path) if isinstance(path, str) else path
    if not isinstance(steps, tuple | list):
        raise NotAProblemError("yielded a Problem whose path is not a tuple")
    place: list[str | int] = []
    value: Json = dict(body)
    for step in steps:
        if isinstance(value, dict) and isinstance(step, str) and step:
            place.append(_text(step))
            value = value.get(step)
        elif isinstance(value, list) and type(step) is int and -len(value) <= step < len(value):
            place.append(step % len(value))
            value = value[step]
        else:
            break
    # That word marks the findings about a response.
    return () if place[:1] == ["response"] else tuple(place)


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise NotAProblemError("yielded a Problem whose message or hint is not text")
    if len(text) > MAX_TEXT_LENGTH:
        # It is not cut short, because half a secret would slip past redaction.
        return f"<{len(text)} characters>"
    # The stores refuse a NUL and half of a surrogate pair.
    return text.replace("\0", " ").encode(errors="replace").decode()
