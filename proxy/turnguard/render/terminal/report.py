"""The output of `turnguard report`."""

from collections import Counter
from collections.abc import Sequence

from turnguard.base.record import Record
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.report import Traffic, TrafficReport
from turnguard.explain.usage import Usage
from turnguard.render.terminal.feed import clock
from turnguard.render.terminal.screen import SEVERITY_STYLES, Part, Screen

# These limits make the report fit on a screen. --json has the rest.
MAX_RULES, MAX_CAUSES, MAX_TAGS, MAX_MODELS, MAX_DEAREST = 8, 3, 10, 4, 3

_USAGE_COLUMNS = ("tokens in", "cached", "tokens out", "cost")
_SAFETY: dict[bool | None, Part] = {
    True: ("safe", "green"),
    False: ("not safe", "red"),
    None: "cannot say",
}

_FAILURES = {
    "no_answer": "got no answer from the upstream",
    "stream_error": "ended in an error inside the stream",
    "broke_off": "broke off",
    "client_left": "left by the client before the end",
}


def print_report(screen: Screen, report: TrafficReport) -> None:
    span = (
        f"  {clock(report.first)} to {clock(report.last)}" if report.first and report.last else ""
    )
    screen.line((counted(report.requests, "checked request"), "bold"), (span, "dim"))
    for count, what in _counts(report):
        if count:
            screen.line((f"{count:>9,}", "bold"), f"  {what}")
    if report.unchecked:
        paths = ", ".join(f"{n:,} to {path}" for path, n in report.unchecked.most_common())
        more = counted(report.unchecked.total(), "model request")
        screen.line((f"{more} not checked: ", "bold yellow"), paths)
    if report.rules:
        screen.line()
        _print_rules(screen, report)
        screen.more(len(report.rules) - MAX_RULES, "report --json")
    _print_causes(screen, report, "contradicted", report.contradicted)
    _print_causes(screen, report, "unexplained", report.unexplained)
    _print_cache_misses(screen, report)
    _print_usage(screen, report)
    _print_tags(screen, report.tags)
    screen.line()
    if report.losses and report.uncounted_until is None:
        until = clock(max(loss.last for loss in report.losses))
        lost = f"Some records up to {until} were pruned or dropped. The counts include them."
        screen.line((lost, "yellow"))
    screen.line(*_advice(report))


def _counts(report: TrafficReport) -> list[tuple[int, str]]:
    return [
        (report.blocked, "blocked"),
        (report.repaired, "repaired"),
        (report.would_block, "would have been blocked in block mode"),
        (report.would_block_custom, "of them only by your own rules, which is no risk to blocking"),
        (report.verdicts["confirmed"], "confirmed: refused for what was found"),
        (report.verdicts["contradicted"], "contradicted: an error, but the API accepted it"),
        (report.verdicts["unexplained"], "unexplained: refused, and no finding accounts for it"),
        (report.refused_otherwise, "refused for the account, the load or another cause"),
        *((report.outcomes[outcome], what) for outcome, what in _FAILURES.items()),
        (report.links["exact"], "linked to the prior response"),
        (report.links["probable"], "linked only probably"),
        (report.unlinked, "could not be linked"),
        (report.unreadable, "could not be read"),
    ]


def _print_rules(screen: Screen, report: TrafficReport) -> None:
    rows: list[list[Part]] = []
    for row in report.rules[:MAX_RULES]:
        # A verdict is about a request's errors, not about the warnings beside them.
        judged = [
            row.verdicts[v] if row.severity == "error" else 0 for v in ("confirmed", "contradicted")
        ]
        counts = [f"{count:,}" if count else "" for count in (row.requests, *judged)]
        rows.append([row.rule, (row.severity, SEVERITY_STYLES[row.severity]), *counts])
    _print_table(screen, ("rule", "severity"), ("requests", "confirmed", "contradicted"), rows)


def _print_usage(screen: Screen, report: TrafficReport) -> None:
    if not report.usage.tokens:
        return
    screen.heading("Tokens and cost", "estimated at list prices")
    screen.line(report.usage.sentence, indent=2)
    if why := report.usage.why_unpriced:
        screen.line((why, "dim"), indent=2)
    models = [(model, usage) for model, usage in report.models.items() if usage.tokens]
    rows = [[model, *_usage_cells(usage)] for model, usage in models[:MAX_MODELS]]
    screen.line()
    _print_table(screen, ("model",), ("requests", *_USAGE_COLUMNS), rows)
    screen.more(len(models) - MAX_MODELS, "report --json")
    if len(report.dearest) > 1:
        rows = [
            [each.conversation[:SHORT_ID], each.tag or "", *_usage_cells(each.usage)]
            for each in report.dearest[:MAX_DEAREST]
        ]
        screen.line()
        _print_table(
            screen, ("costliest conversations", "tag"), ("requests", *_USAGE_COLUMNS), rows
        )


def _print_tags(screen: Screen, tags: dict[str, Traffic]) -> None:
    if not any(tags):
        return
    rows: list[list[Part]] = [
        [tag or "(no tag)", _SAFETY[traffic.safe_to_block], *_usage_cells(traffic.usage)]
        for tag, traffic in list(tags.items())[:MAX_TAGS]
    ]
    screen.line()
    _print_table(screen, ("tag", "blocking"), ("requests", *_USAGE_COLUMNS), rows)
    screen.more(len(tags) - MAX_TAGS, "report --json")


def _usage_cells(usage: Usage) -> list[str]:
    cached = "" if usage.hit_rate is None else f"{usage.hit_rate:.0%}"
    tokens = f"{usage.input_tokens:,}", cached, f"{usage.output_tokens:,}"
    return [f"{usage.requests:,}", *tokens, usage.cost_text]


def _print_causes(
    screen: Screen, report: TrafficReport, verdict: str, records: list[Record]
) -> None:
    if not records:
        return
    is_part = len(records) < report.verdicts[verdict]
    screen.heading(verdict.capitalize(), f"the newest {len(records):,}" if is_part else "")
    causes = list(map(_cause, records))
    counts, latest = Counter(causes), dict(zip(causes, records, strict=True))
    for cause, count in counts.most_common(MAX_CAUSES):
        example = f"  {latest[cause]['id'][:SHORT_ID]} "
        screen.row((f"{count:>9,}", "bold"), (example, "dim"), cause)
    screen.more(len(counts) - MAX_CAUSES, f"log --verdict {verdict}")


def _cause(record: Record) -> str:
    if record["verdict"] == "contradicted":
        errors = (f["rule"] for f in record["findings"] if f["severity"] == "error")
        return ", ".join(dict.fromkeys(errors))
    rejection = record["rejection"]
    if rejection is None or rejection["kind"] == "unknown":
        return record["api_error"] or ""
    return (
        f"at {rejection['path']}: {rejection['cause']}" if rejection["path"] else rejection["cause"]
    )


def _print_cache_misses(screen: Screen, report: TrafficReport) -> None:
    if report.cache_misses:
        screen.heading("Prompt cache lost", "tokens written again or paid uncached")
    for loss in report.cache_misses[:MAX_CAUSES]:
        requests = f"  {counted(loss.requests, 'request')}"
        screen.row((f"{loss.tokens:>9,}", "bold"), f"  {loss.cause}", (requests, "dim"))
    screen.more(len(report.cache_misses) - MAX_CAUSES, "report --json")


def _advice(report: TrafficReport) -> tuple[Part, ...]:
    if report.safe_to_block is None and report.uncounted_until:
        return (
            ("Cannot say. ", "bold yellow"),
            f"Exchanges up to {clock(report.uncounted_until)} were lost or deleted, and are not "
            "counted. Use --since to judge the traffic after that.",
        )
    if report.safe_to_block is None:
        return ("Cannot say. ", "bold"), "The API judged no checked request as it was sent."
    if report.safe_to_block:
        scope = "the checked requests" if report.unchecked else "this traffic"
        return (
            (f"Blocking is safe for {scope}. ", "bold green"),
            "It would have refused no request that the API accepted",
            ", apart from those that your own rules forbid." if report.would_block_custom else ".",
            " The API never judged those that were blocked." if report.blocked else "",
        )
    return (
        ("Not yet safe to block. ", "bold red"),
        f"It would have refused {counted(report.would_block_accepted, 'request')} that the API "
        "accepted. Fix the client, or keep that rule to logging with --rule ID=log.",
    )


def _print_table(
    screen: Screen, left: Sequence[str], right: Sequence[str], rows: Sequence[Sequence[Part]]
) -> None:
    """`left` and `right` are the titles of the columns that are aligned to each side."""
    # Not Rich's table, which reads markup and is slow to import.
    cells = [[(title, "bold") for title in (*left, *right)]]
    cells += ([(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows)
    widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        parts = [
            ("  " + (text.ljust(width) if index < len(left) else text.rjust(width)), style)
            for index, ((text, style), width) in enumerate(zip(row, widths, strict=True))
        ]
        while parts and parts[-1][0].isspace():
            parts.pop()
        screen.line(*parts)
