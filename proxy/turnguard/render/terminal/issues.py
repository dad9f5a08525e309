"""The output of `turnguard issues`."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.issues import Issue, State
from turnguard.render.terminal.feed import clock
from turnguard.render.terminal.screen import SEVERITY_STYLES, Screen
from turnguard.store.losses import Loss, uncounted_until

MAX_RELEASES = 3
INDENT = 11

_STATE_STYLES = {"new": "bold red", "regressed": "bold red", "ongoing": "yellow", "gone": "green"}


def print_issues(screen: Screen, shown: Sequence[Issue], every: Sequence[Issue]) -> None:
    for issue in shown:
        _print_issue(screen, issue)
    states = Counter(issue.state for issue in every)
    summary = ", ".join(f"{states[state]:,} {state}" for state in get_args(State) if states[state])
    more = f" These are the first {len(shown):,}. --limit shows more." * (len(shown) < len(every))
    screen.line((f"{counted(len(every), 'issue')}: {summary}.", "bold"), (more, "dim"))


def print_uncounted(screen: Screen, losses: Sequence[Loss]) -> None:
    if until := uncounted_until(losses):
        screen.line((f"Some exchanges up to {clock(until)} were lost or deleted.", "yellow"))


def _print_issue(screen: Screen, issue: Issue) -> None:
    screen.line(
        (issue.state.ljust(INDENT), _STATE_STYLES[issue.state]),
        (f"{issue.id} ", "dim"),
        (f"[{issue.tag}] " if issue.tag else "", "cyan"),
        (issue.severity, SEVERITY_STYLES[issue.severity]),
        (f" {issue.title}", "bold"),
        (f" ({issue.source})", "dim"),
    )
    screen.row(issue.summary, indent=INDENT)
    share = f"{issue.share:.1%}" if issue.share >= 0.001 else "under 0.1%"
    size = f"{counted(issue.requests, 'request')} ({share})"
    seen = " to ".join(dict.fromkeys((clock(issue.first), clock(issue.last))))
    facts = [f"{size} in {counted(issue.conversations, 'conversation')}", seen, _releases(issue)]
    screen.line(" · ".join(filter(None, facts)), indent=INDENT)
    if example := issue.example:
        commands = f"turnguard show {example['id'][:SHORT_ID]} · turnguard log --issue {issue.id}"
    else:
        commands = "Its records are gone. Only the counts are left."
    screen.line((commands, "dim"), indent=INDENT)
    screen.line()


def _releases(issue: Issue) -> str:
    names = list(issue.releases)
    if len(names) > MAX_RELEASES:
        return f"{len(names):,} releases, {names[0]} to {names[-1]}"
    return f"release{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""
