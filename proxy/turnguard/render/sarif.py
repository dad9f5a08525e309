"""Writes results as SARIF 2.1.0, which code scanning shows on a pull request."""

import os
import re
from importlib.metadata import version
from urllib.parse import quote_from_bytes

import orjson

from turnguard.base.output import escape_controls
from turnguard.pipeline.custom.pages import KNOWN_RULES
from turnguard.render.results import OTHER_KINDS, LocatedResult, Results, Subject
from turnguard_rules.model.shape import Object

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# Even in plain text, SARIF reads [this](that) as a link and {0} as a placeholder.
_LINK_SYNTAX = re.compile(r"[\\\[\]]")
_PLACEHOLDER = re.compile(r"\{\d+\}")


def sarif(results: Results) -> bytes:
    subjects = list(results)
    located = [(subject, each) for subject in subjects for each in subject.results]
    rules = sorted({each.result.rule for _, each in located})
    notifications = [
        {"level": level, "message": _message(text), "locations": [_location(subject)]}
        for subject in subjects
        for level, texts in (("error", subject.errors), ("warning", subject.gaps))
        for text in texts
    ]
    driver = {"name": "turnguard", "version": version("turnguard"), "rules": [*map(_rule, rules)]}
    invocation = {
        "executionSuccessful": not any(subject.errors for subject in subjects),
        "toolExecutionNotifications": notifications,
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "results": [_result(subject, each, rules) for subject, each in located],
    }
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
    return orjson.dumps(log, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _rule(id: str) -> Object:
    rule = KNOWN_RULES.get(id)
    summary = rule.summary if rule else OTHER_KINDS.get(id, id)
    page = rule.page if rule else summary
    return {
        "id": id,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": page, "markdown": page},
        "defaultConfiguration": {"level": rule.severity.value if rule else "warning"},
    }


def _result(subject: Subject, located: LocatedResult, rules: list[str]) -> Object:
    result = located.result
    return {
        "ruleId": result.rule,
        "ruleIndex": rules.index(result.rule),
        "level": "error" if result.fails else result.severity,
        "message": _message(result.text),
        "locations": [
            _location(subject, located.line)
            | {"logicalLocations": [{"fullyQualifiedName": escape_controls(result.path)}]}
        ],
        "partialFingerprints": {"turnguard/v1": located.fingerprint},
    }


def _location(subject: Subject, line: int | None = None) -> Object:
    if not subject.file:
        return {"message": {"text": "standard input"}}
    uri = quote_from_bytes(os.fsencode(subject.file))
    artifact = {"uri": f"file://{uri}" if uri.startswith("/") else uri}
    region = {"region": {"startLine": line}} if line else {}
    return {"physicalLocation": {"artifactLocation": artifact, **region}}


def _message(text: str) -> Object:
    text = _LINK_SYNTAX.sub(r"\\\g<0>", text) if "](" in text else text
    return {"text": _PLACEHOLDER.sub(r"{\g<0>}", escape_controls(text))}
