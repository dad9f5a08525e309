"""Prints the summary of a run, once the command has ended."""

from collections.abc import Iterator

from turnguard.base.output import json_line
from turnguard.base.record import Outcome, shown_findings
from turnguard.base.words import SHORT_ID, counted
from turnguard.config.gateway import BASE_URL
from turnguard.explain.words import cache_miss
from turnguard.render.terminal.events import EventPrinter
from turnguard.render.terminal.feed import print_exchange
from turnguard.render.terminal.screen import Screen
from turnguard.run.tally import IncidentCounts, Tally
from turnguard.testing.mock.verdicts import print_verdicts

_FAILURES: dict[Outcome, str] = {
    "blocked": "turnguard blocked {:,}",
    "refused": "the API refused {:,}",
    "no_answer": "{:,} got no answer",
    "stream_error": "{:,} ended in a stream error",
    "broke_off": "{:,} broke off",
}


def print_summary(screen: Screen, tally: Tally, store_flags: str) -> None:
    """`store_flags` is what another command needs to find this run's records."""
    if tally.proxy_warnings or tally.others.requests or tally.broken.requests:
        screen.line()
    EventPrinter(screen)(tally.proxy_warnings.values())
    # The worst comes last, where the end of a long build log shows it.
    for incidents in (tally.others, tally.broken):
        _print_incidents(screen, incidents, store_flags)
    if tally.verdicts and not tally.tested_nothing:
        print_verdicts(screen, tally.verdicts)
        screen.line()
    for miss in tally.cache_misses.values():
        screen.line(("Cache miss: ", "yellow"), cache_miss(miss))
    for gap in gaps(tally):
        screen.line(("Not checked: ", "bold yellow"), gap)
    style = "bold red" if tally.has_failed else "bold"
    screen.line((f"turnguard: {conclusion(tally)}", style))
    stored = [r for r in tally.broken.exchanges() + tally.others.exchanges() if r["link"]]
    if stored:
        # The line is not wrapped, so that it can be copied.
        command = f"turnguard show {stored[0]['id'][:SHORT_ID]}{store_flags}"
        screen.console.out(f"  Look closer: {command}", style="dim", highlight=False)


def json_summary(tally: Tally) -> Iterator[bytes]:
    yield from map(json_line, tally.proxy_warnings.values())
    for incidents in (tally.others, tally.broken):
        yield from (json_line({"event": "exchange", **record}) for record in incidents.exchanges())
    yield json_line(
        {
            "event": "summary",
            "message": conclusion(tally),
            "requests": tally.requests,
            "checked": tally.checked,
            "would_block": tally.broken.requests,
            "batches": tally.batches,
            "repaired": tally.repaired,
            "failures": tally.failures,
            "unchecked": tally.unchecked,
            "bypassing": list(tally.bypassing),
            "mock": tally.verdicts,
            "cache_misses": list(tally.cache_misses.values()),
            "left_out": tally.broken.requests_left_out + tally.others.requests_left_out,
        }
    )


def _print_incidents(screen: Screen, incidents: IncidentCounts, store_flags: str) -> None:
    for record in incidents.exchanges():
        own = {id: incidents.counts[id] for id, first in incidents.first.items() if first is record}
        remarks = {id: f"{count:,} times" for id, count in own.items() if count > 1}
        print_exchange(screen, record, remarks, repeats=incidents.first.keys() - own.keys())
    if left_out := incidents.requests_left_out:
        screen.line((f"{counted(left_out, 'more request')}: turnguard log{store_flags}", "dim"))


def gaps(tally: Tally) -> Iterator[str]:
    """Describes the traffic that the run did not check."""
    for path, count in tally.unchecked.most_common():
        yield f"{counted(count, 'model request')} to {path}."
    for cloud, variable in tally.bypassing.items():
        yield (
            f"any request to {cloud}, which {variable} points to. Its client goes past the "
            "proxy unless --upstream is that endpoint."
        )


def _others_at_fault(tally: Tally) -> list[str]:
    records = tally.broken.exchanges() + tally.others.exchanges()
    return sorted({f["source"] for record in records for f in shown_findings(record)} - {"client"})


def conclusion(tally: Tally) -> str:
    if tally.lost_records:
        return (
            f"the records of {counted(tally.lost_records, 'request')} were lost, so the run fails."
        )
    if not tally.requests and tally.is_on_mock:
        return f"nothing was tested: no request came. Does the command's client read {BASE_URL}?"
    if not tally.requests:
        return (
            f"no request came through the proxy. Does the command's client read {BASE_URL}? "
            "A cloud's client needs that cloud's endpoint as --upstream."
        )
    # A batch can be refused for a secret without being a checked request.
    count = max(tally.checked + tally.batches, tally.broken.requests)
    checked = counted(count, "checked request")
    endings = [_FAILURES[outcome].format(n) for outcome, n in tally.failures.items()]
    if tally.repaired:
        endings.insert(0, f"turnguard repaired {tally.repaired:,}")
    if tally.not_survived:
        endings.append(f"the loop did not survive {', '.join(tally.not_survived)}")
    if tally.tested_nothing:
        endings.append("nothing was tested")
    elif tally.not_tested:
        endings.append(f"the run did not test {', '.join(tally.not_tested)}")
    elif tally.verdicts and all(verdict.outcome == "not played" for verdict in tally.verdicts):
        endings.append("none of the mock's turns applies to them")
    if stopped := [verdict.kind for verdict in tally.verdicts if verdict.outcome == "stopped"]:
        endings.append(f"the loop stopped at {', '.join(stopped)}")
    if blamed := _others_at_fault(tally):
        endings.append(f"the {' and the '.join(blamed)} had a fault")
    ending = "".join(f"; {words}" for words in endings)
    if tally.broken.requests:
        return f"{tally.broken.requests:,} of {checked} broke a blocking rule{ending}."
    if not count:
        return f"{counted(tally.requests, 'request')} came through, but none was checked{ending}."
    if ending or tally.others.requests or tally.proxy_warnings:
        return f"{checked}; none broke a blocking rule{ending or ', but see above'}."
    if any(gaps(tally)):
        return f"{checked} with no finding, but see what was not checked."
    return f"{checked}, nothing wrong."
