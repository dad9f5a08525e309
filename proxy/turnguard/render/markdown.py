"""Exports an incident and its conversation as Markdown.

Logged content appears only inside `fenced`. Every word outside a code fence is turnguard's own.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator

from turnguard.base.output import escape_controls
from turnguard.base.record import EditRecord, FindingRecord, Record
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain import words
from turnguard.explain.change_lines import change_lines, shortened
from turnguard.explain.exchange_view import ExchangeView
from turnguard.explain.history import headline
from turnguard.explain.items import Item
from turnguard.explain.place import Pane
from turnguard.explain.selection import Selection
from turnguard.explain.steps import Step
from turnguard.explain.timeline import Timeline
from turnguard.store.reader import Reader
from turnguard_rules.history.change import Change

# Bug trackers limit a report's length, and the JSON Lines export holds the rest.
MAX_TEXT_LENGTH = 4000
# Renderers do not wrap inside a fence.
WIDTH = 96
MAX_CHANGES = 12
# A diff shows at most this many removed or added lines in a row.
MAX_RUN_LENGTH = 20


def markdown(reader: Reader, selection: Selection) -> Iterator[bytes]:
    return (f"{part}\n\n".encode() for part in _parts(reader, selection) if part)


def fenced(lines: Iterable[str], language: str = "text") -> str:
    text = escape_controls("\n".join(lines).replace("\r\n", "\n"))
    # GitHub counts at most 255 backticks in a fence, so a longer fence is not enough. A line that
    # is indented by four spaces cannot close a fence.
    text = re.sub(r"^(?= {0,3}```)", "    ", text, flags=re.MULTILINE)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _parts(reader: Reader, selection: Selection) -> Iterator[str]:
    record = selection.record
    yield from _incident(ExchangeView(reader, record))
    yield "## The conversation"
    yield f"Each request is given with only what it added. {selection.note}".rstrip()
    for step in Timeline(reader, record["conversation"]).steps_of(selection.ids):
        yield from _step(step, record)


def _incident(view: ExchangeView) -> Iterator[str]:
    record, fault = view.record, view.fault
    yield f"# {words.title(record, fault)}"
    yield f"{words.what_happened(record)}. Exported by turnguard, with secrets masked."
    lines = _fault(fault) if fault else []
    if view.origin:
        lines += _wrapped(f"origin: {view.origin_sentence}", "  ")
    lines += [line for other in view.others for line in _fault(other)]
    yield fenced(lines + _answer(record, record["edits"]))
    yield from map(_change, view.origin_changes)
    yield words.verdict_sentence(record) or ""
    yield words.why_it_matters(fault["rule"]) if fault else ""
    for pane in view.panes:
        yield f"## {pane.title}"
        yield fenced(_pane(pane.cut()))
    if view.changes:
        yield f"## {words.CHANGED}"
        yield from map(_change, view.changes[:MAX_CHANGES])
        rest = len(view.changes) - MAX_CHANGES
        yield f"And {counted(rest, 'more change')}." if rest > 0 else ""
    yield "## Details"
    yield fenced(f"{name}: {value}" for name, value in words.facts(record))


def _step(step: Step, subject: Record) -> Iterator[str]:
    record = step.record
    remarks = [words.outcome(record), *step.remarks]
    if len(step.tries) > 1:
        remarks.append(f"tried {len(step.tries):,} times")
    if step.is_fork:
        remarks.append(f"forks from request {step.parent_number}")
    if any(tried["id"] == subject["id"] for tried in step.tries):
        remarks.append("the exchange above")
    yield f"### {step.number}. {record['id'][:SHORT_ID]} at {record['time']}: {', '.join(remarks)}"
    lines = [f"… {counted(step.unseen, 'earlier message')}"] if step.unseen else []
    lines += _wrapped(f"edited history: {headline(step.edits)}") if step.edits else []
    lines += _items(step.sent + step.received)
    lines += [line for fault in step.findings for line in _fault(fault)]
    lines += [f"{_title(fault)}, again" for fault in step.repeated]
    if step.repairs.repeated:
        lines.append(f"{counted(len(step.repairs.repeated), 'earlier repair')}, again")
    yield fenced(lines + _answer(record, [repaired.edit for repaired in step.repairs.own]))


def _title(fault: FindingRecord) -> str:
    return f"{fault['severity']} {fault['rule']}" + (fault["path"] and f" at {fault['path']}")


def _fault(fault: FindingRecord) -> list[str]:
    sentences = [fault["message"], f"source: {fault['source']}", f"fix: {fault['hint']}"]
    return [_title(fault), *(line for sentence in sentences for line in _wrapped(sentence, "  "))]


def _answer(record: Record, edits: list[EditRecord]) -> list[str]:
    entries = [
        *(("repaired", words.repair(edit)) for edit in edits),
        ("API", record["api_error"]),
        ("failure", record["failure"]),
        ("cache miss", record["cache_miss"] and words.cache_miss(record["cache_miss"])),
    ]
    return [line for who, what in entries if what for line in _wrapped(f"{who}: {what}")]


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _pane(pane: Pane) -> Iterator[str]:
    if pane.note:
        yield pane.note
    if pane.before:
        yield f"… {counted(pane.before, 'earlier block')}"
    yield from _items(pane.items)
    if pane.after:
        yield f"… {counted(pane.after, 'later block')}"


def _items(items: list[Item]) -> Iterator[str]:
    owner = None
    for item in items:
        if item.owner != owner:
            owner = item.owner
            yield f"{owner} {item.role}".rstrip() + _rule_markers(item.message_findings)
        state = f"[{words.STATES[item.state]}]" if item.state in words.STATES else ""
        title = " ".join(filter(None, [item.kind, item.heading, state])) or item.place
        yield f"{'>' if item.findings else ' '} {title}{_rule_markers(item.findings)}"
        yield from (f"  > {key}" for key in item.keys_at_fault)
        yield from (f"    {line}" for line in _cut(item.text).splitlines())


def _rule_markers(findings: list[FindingRecord]) -> str:
    return "".join(f"  <-- {rule}" for rule in dict.fromkeys(f["rule"] for f in findings))


def _change(change: Change) -> str:
    kept = shortened(change_lines(change), MAX_RUN_LENGTH)
    lines = ("@@" if line == "@" else _cut(line) for line in kept)
    return fenced([f"@@ {change.location}: {change.summary} @@", *lines], "diff")


def _cut(text: str) -> str:
    rest = len(text) - MAX_TEXT_LENGTH
    if rest <= 0:
        return text
    return f"{text[:MAX_TEXT_LENGTH]}… [{counted(rest, 'more character')} in the jsonl export]"
