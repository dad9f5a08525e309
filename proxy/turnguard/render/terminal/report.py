"""The report, for people."""

from collections import Counter

from rich import box
from rich.table import Table
from rich.text import Text

from turnguard.base.record import Record
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.report import Report
from turnguard.render.terminal.feed import clock
from turnguard.render.terminal.screen import SEVERITY_STYLES, Part, Screen

# So that all of it fits a screen. --json has the rest.
MOST_RULES, MOST_CAUSES = 8, 3

_FAILURES = {
    "no_answer": "got no answer from the upstream",
    "stream_error": "ended in an error inside the stream",
    "broke_off": "broke off",
    "client_left": "left by the client before the end",
}


def print_report(screen: Screen, report: Report) -> None:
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
        screen.console.print(_rule_table(report))
        _print_rest(screen, len(report.rules) - MOST_RULES, "report --json")
    _print_causes(screen, report, "contradicted", report.contradicted)
    _print_causes(screen, report, "unexplained", report.unexplained)
    _print_cache_misses(screen, report)
    screen.line()
    if report.losses and report.uncounted_until is None:
        until = clock(max(loss.last for loss in report.losses))
        lost = f"Some records up to {until} were pruned or dropped. The counts include them."
        screen.line((lost, "yellow"))
    screen.line(*_advice(report))


def _counts(report: Report) -> list[tuple[int, str]]:
    refusals_judged = report.verdicts["confirmed"] + report.verdicts["unexplained"]
    return [
        (report.blocked, "blocked"),
        (report.repaired, "repaired"),
        (report.would_block, "would have been blocked in block mode"),
        (report.verdicts["confirmed"], "confirmed: refused for what was found"),
        (report.verdicts["contradicted"], "contradicted: an error, but the API accepted it"),
        (report.verdicts["unexplained"], "unexplained: refused, and no finding accounts for it"),
        (
            report.outcomes["refused"] - refusals_judged,
            "refused for the account, the load or another cause",
        ),
        *((report.outcomes[outcome], what) for outcome, what in _FAILURES.items()),
        (report.links["exact"], "linked to the prior response"),
        (report.links["probable"], "linked only probably"),
        (report.unlinked, "could not be linked"),
        (report.unreadable, "could not be read"),
    ]


def _rule_table(report: Report) -> Table:
    table = Table("rule", "severity", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in ("requests", "confirmed", "contradicted"):
        table.add_column(name, justify="right")
    for row in report.rules[:MOST_RULES]:
        # A verdict is about a request's errors, not about the warnings beside them.
        judged = [
            row.verdicts[v] if row.severity == "error" else 0 for v in ("confirmed", "contradicted")
        ]
        counts = [f"{count:,}" if count else "" for count in (row.requests, *judged)]
        table.add_row(row.rule, Text(row.severity, SEVERITY_STYLES[row.severity]), *counts)
    return table


def _print_causes(screen: Screen, report: Report, verdict: str, records: list[Record]) -> None:
    if not records:
        return
    is_part = len(records) < report.verdicts[verdict]
    screen.heading(verdict.capitalize(), f"the newest {len(records):,}" if is_part else "")
    causes = list(map(_cause, records))
    counts, latest = Counter(causes), dict(zip(causes, records, strict=True))
    for cause, count in counts.most_common(MOST_CAUSES):
        example = f"  {latest[cause]['id'][:SHORT_ID]} "
        screen.row((f"{count:>9,}", "bold"), (example, "dim"), cause)
    _print_rest(screen, len(counts) - MOST_CAUSES, f"log --verdict {verdict}")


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


def _print_cache_misses(screen: Screen, report: Report) -> None:
    if report.cache_misses:
        screen.heading("Prompt cache lost", "tokens written again")
    for loss in report.cache_misses[:MOST_CAUSES]:
        requests = f"  {counted(loss.requests, 'request')}"
        screen.row((f"{loss.tokens:>9,}", "bold"), f"  {loss.cause}", (requests, "dim"))
    _print_rest(screen, len(report.cache_misses) - MOST_CAUSES, "report --json")


def _print_rest(screen: Screen, count: int, command: str) -> None:
    if count > 0:
        screen.line((f"{count:,} more: turnguard {command}", "dim"), indent=2)


def _advice(report: Report) -> tuple[Part, ...]:
    if report.safe_to_block is None and report.uncounted_until:
        return (
            ("Cannot say. ", "bold yellow"),
            f"Exchanges up to {clock(report.uncounted_until)} were lost or deleted, and are not "
            "counted. Use --since to judge the traffic after that.",
        )
    if report.safe_to_block is None:
        return ("Cannot say. ", "bold"), "The API judged no checked request as it was sent."
    if report.safe_to_block:
        return (
            (
                "Blocking is safe for the checked requests. "
                if report.unchecked
                else "Blocking is safe for this traffic. ",
                "bold green",
            ),
            "It would have refused no request that the API accepted.",
            " The API never judged those that were blocked." if report.blocked else "",
        )
    return (
        ("Not yet safe to block. ", "bold red"),
        f"It would have refused {counted(report.would_block_accepted, 'request')} that the API "
        "accepted. Fix the client, or keep that rule to logging with --rule ID=log.",
    )
