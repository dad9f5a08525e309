"""Converts between a Filter and a URL's query. Links and lists both use it, so counts agree."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from yarl import URL

from turnguard.base.record import Record
from turnguard.base.words import SHORT_ID
from turnguard.config.units import parse_moment
from turnguard.store.filter import Filter
from turnguard.store.issues import finding_fault
from turnguard.viewer.visit import Visit

SWITCHES = ("flagged", "checked", "would_block", "accepted")
TEXTS = (
    *("rule", "severity", "action", "outcome", "verdict", "tag", "release", "model"),
    *("cache_cause", "call", "conversation", "incident", "issue"),
)
TIMES = ("since", "before")
UNTAGGED = "untagged"
"""Untagged requests need a parameter of their own, because an empty `tag` means any tag."""


def filter_of(visit: Visit) -> Filter:
    """Returns the filter that the URL asks for, ignoring any time that cannot be parsed."""
    fields: dict[str, Any] = {name: bool(visit.number(name)) for name in SWITCHES}
    fields |= {name: visit.text(name) or None for name in TEXTS}
    for name in TIMES:
        with suppress(ValueError):
            fields[name] = parse_moment(visit.text(name), time.time(), is_end=name == "before")
    if visit.number(UNTAGGED) and not fields["tag"]:
        fields["tag"] = ""
    return Filter(**fields, until=visit.number("until") or None, search=visit.text("q"))


def address(path: str, where: Filter, **narrower: Any) -> str:
    where = replace(where, **narrower)
    query = {name: "1" for name in SWITCHES if getattr(where, name)}
    query |= {name: value for name in TEXTS if (value := getattr(where, name))}
    query |= {UNTAGGED: "1"} if where.tag == "" else {}
    query |= {name: _iso(moment) for name in TIMES if (moment := getattr(where, name))}
    return str(URL(path).with_query(query))


def bad_times(visit: Visit) -> list[str]:
    where = filter_of(visit)
    return [name for name in TIMES if visit.text(name) and getattr(where, name) is None]


def labels(visit: Visit, names: Iterable[str]) -> dict[str, str]:
    """Returns a label for each of these filters that the URL sets."""
    given = {name: visit.text(name) for name in names if name not in bad_times(visit)}
    return {name: _label(name, value) for name, value in given.items() if value}


def time_label(name: str, value: str) -> str:
    if moment := re.fullmatch(r"([\d-]{10})T(\d\d:\d\d)[\d:.]*Z", value):
        return f"{name.capitalize()} {moment[1]} {moment[2]} UTC"
    return (
        f"Last {value}" if name == "since" and "-" not in value else f"{name.capitalize()} {value}"
    )


def exchange_at(record: Record, issue: str) -> str:
    """Returns the URL of the exchange's page, opened at its finding for that issue, if any."""
    faults = (finding_fault(record, finding) for finding in record["findings"])
    issues = [fault and fault.issue for fault in faults]
    query = f"?finding={issues.index(issue)}" if issue in issues else ""
    return f"/exchanges/{record['id']}{query}"


def _label(name: str, value: str) -> str:
    if name in TIMES:
        return time_label(name, value)
    if name in ("conversation", "incident"):
        return f"{name} {value[:SHORT_ID]}"
    return name.replace("_", " ") + (f" {value}" if name in TEXTS else "")


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
