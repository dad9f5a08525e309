"""Exports a conversation in the JSON Lines format that `turnguard check` reads."""

from collections.abc import Iterator

from turnguard.base.output import json_line
from turnguard.explain.faults import faults_of, leading_fault, most_severe
from turnguard.explain.history import History
from turnguard.explain.origin import Origins
from turnguard.explain.selection import Selection, with_history
from turnguard.explain.words import no_content
from turnguard.files.minimal import NoMinimalExportError
from turnguard.store.contents import NOT_STORED
from turnguard.store.reader import Reader
from turnguard_rules.model.shape import Object
from turnguard_rules.wire.integers import rounded


def selected(reader: Reader, selection: Selection) -> Iterator[bytes]:
    """Yields one JSON line in parts. Every request repeats the history, so the line can be huge."""
    name = f"turnguard conversation {selection.record['conversation']}"
    head = {"name": name, "source": {"tool": "turnguard"}}
    yield json_line(head | ({"note": selection.note} if selection.note else {}))[:-2]
    yield b',"exchanges":['
    annotated = Origins(History(reader), selection.record).annotated()
    for index, exchange in enumerate(_exchanges(reader, selection.ids)):
        if exchange["record"]["id"] == annotated["id"]:
            exchange["record"] = annotated
        yield (b"," if index else b"") + json_line(exchange)[:-1]
    yield b"]}\n"


def minimal(reader: Reader, selection: Selection) -> Iterator[bytes]:
    """Yields the smallest conversation with the exchange's leading fault, and none of its text."""
    # This is imported late, because it loads the rules, which no other export needs.
    from turnguard.files.minimal import reproduction

    record = selection.record
    if (fault := leading_fault(record) or most_severe(faults_of(record))) is None:
        raise NoMinimalExportError("this exchange has no finding or rejection to reproduce")
    if reader.bodies(record["id"]) is None:
        raise NoMinimalExportError(no_content(record))
    exchanges = list(_exchanges(reader, with_history(reader, record)))
    head = {"name": f"{fault['rule']}, minimal", "source": {"tool": "turnguard"}}
    yield json_line(head | {"exchanges": reproduction.minimal(rounded(exchanges), fault)})


def _exchanges(reader: Reader, ids: list[str]) -> Iterator[Object]:
    members = reader.records(ids)
    stored = reader.each_bodies(member["id"] for member in members)
    for member, found in zip(members, stored, strict=True):
        bodies = found or NOT_STORED
        yield {
            "request": {"path": member["path"], **bodies["request"]},
            "response": {"status": member["status"], **bodies["response"]},
            "record": member,
        }
