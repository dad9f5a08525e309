"""Issues, their states, and the counts that they are read from."""

import time
from dataclasses import replace

import pytest

from tests.builders import request, user
from turnguard.explain.issues import get_issue, list_issues, with_examples
from turnguard.explain.report import build_report, traffic_by_tag
from turnguard.explain.trends import issue_over_time, releases_by_tag, traffic_over_time
from turnguard.explain.usage import conversation_usage
from turnguard.store import counts, retention
from turnguard.store.archive import Archive, Entry
from turnguard.store.deleting import Deleter
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits
from turnguard.store.tables import exchanges

USAGE = {"input_tokens": 100, "cache_read_input_tokens": 300, "output_tokens": 10}
MISS = {"cause": "tools reordered", "tokens": 7, "path": "tools", "summary": "Reordered."}


def finding(rule="sibling-text", subject="lookup", severity="error", incident="i"):
    named = {"rule": rule, "subject": subject, "severity": severity, "incident": incident}
    return named | {"source": "client", "path": "messages.2", "message": "Bad.", "hint": "Fix."}


def refused(status, message, **fields):
    return {"status": status, "outcome": "refused", "api_error": message, "incident": "f"} | fields


def delete_records(database):
    Deleter(database).records(
        [
            key
            for (key,) in database.rows(exchanges.select().with_only_columns(exchanges.c.sequence))
        ]
    )


def test_an_issue_is_one_tag_rule_and_subject(writer, reader):
    for number in range(4):
        twice = [finding(incident=f"a{number}"), finding(incident=f"b{number}")]
        writer.write(request(), tag="shop", conversation=f"c{number // 2}", findings=twice)
    writer.write(request(), tag="shop", findings=[finding(subject="pay")])
    writer.write(request(), tag="mail", findings=[finding()])
    for _ in range(3):
        writer.write(request(), tag="shop", findings=[finding(severity="note")])

    found = list_issues(reader, Filter())

    assert (found[0].requests, found[0].conversations, found[0].share) == (4, 2, 0.5)
    assert sorted((issue.tag, issue.subject) for issue in found) == [
        ("mail", "lookup"),
        ("shop", "lookup"),
        ("shop", "pay"),
    ]


def test_failures_are_grouped_by_their_words_without_numbers_and_ids(writer, reader):
    rejection = {"kind": "unknown", "rule": None, "source": "client", "cause": "?", "hint": ""}
    for number, ids in enumerate(["toolu_Abc", "toolu_01x, toolu_Def"]):
        at = rejection | {"path": f"messages.{number}"}
        writer.write(request(), **refused(400, f"block {number} lacks {ids}", rejection=at))
    writer.write(request(), **refused(400, "something else", rejection=at))
    for message in ("Overloaded", "<html>"):
        writer.write(request(), **refused(529, message))
    writer.write(request(), **refused(401, "invalid x-api-key"))
    writer.write(request(), cache_miss=MISS)

    assert sorted((i.title, i.source, i.requests) for i in list_issues(reader, Filter())) == [
        ("cache-miss: tools reordered", "client", 1),
        ("outage: 529", "upstream", 2),
        ("rejected: 401", "client", 1),
        ("rejected: messages", "client", 1),
        ("rejected: messages", "client", 2),
    ]


def test_the_state_follows_the_order_in_which_releases_were_first_seen(writer, reader):
    # Each request is a release's name, with "!" if it has the fault. "-" names no release.
    histories = {
        "b a!": "new",
        "a! b c!": "regressed",
        "a! b! c!": "ongoing",
        "a b! c!": "ongoing",
        "a! b": "gone",
        "a! b a!": "gone",
        "a!": "ongoing",
        "-!": "ongoing",
        "-! a": "gone",
        "a -!": "ongoing",
        "-! a b!": "regressed",
    }
    for history in histories:
        for age, sent in enumerate(history.split()):
            release, found = sent.strip("!-") or None, [finding()] * sent.endswith("!")
            writer.write(request(), age=100 - age, tag=history, release=release, findings=found)

    found = list_issues(reader, Filter())

    assert {issue.tag: issue.state for issue in found} == histories
    assert [issue.is_new for issue in found[:4]] == [True, True, True, False]
    assert found[-1].state == "gone"
    assert [release.name for release in releases_by_tag(reader)["b a!"]] == ["b", "a"]


def test_a_window_changes_the_counts_and_not_the_state(writer, reader):
    for age, release in ((5000, "v1"), (3000, "v2"), (10, "v3")):
        writer.write(request(), age=age, release=release, findings=[finding()] * (release != "v2"))

    for where in (Filter(since=time.time() - 60), Filter(release="v3")):
        (issue,) = list_issues(reader, where)
        assert (issue.state, issue.requests, issue.releases) == ("regressed", 1, {"v3": 1})


def test_each_count_is_that_of_the_list_behind_it(writer, reader):
    for n in range(40):
        faults = [{}, {"findings": [finding()] * 2, "would_block": True}, {"cache_miss": MISS}]
        faults += refused(529, "Overloaded"), {"link": None}
        writer.write(request(), age=n * 50, tag=[None, "shop"][n % 2], usage=USAGE, **faults[n % 5])
    window = Filter(since=time.time() - 1730, before=time.time() - 120)

    tags, points = traffic_by_tag(reader, window), traffic_over_time(reader, window, 600)
    assert tags.keys() == {"", "shop"}
    for tag, traffic in tags.items():
        own = replace(window, tag=tag, checked=True)
        assert traffic.requests == reader.count(own) == traffic.usage.output_tokens / 10
        assert traffic.flagged == reader.count(replace(own, flagged=True))
        accepted = replace(own, would_block=True, accepted=True)
        assert traffic.would_block_accepted == reader.count(accepted) > 0
        for loss in traffic.cache_misses:
            assert loss.requests == reader.count(replace(own, cache_cause=loss.cause))
        assert [p.requests for p in points[tag]] == [
            reader.count(point.narrow(own)) for point in points[tag]
        ]
    issues = list_issues(reader, window)
    assert len(issues) == 6
    for issue in issues:
        own = replace(window, issue=issue.id)
        assert issue.requests == reader.count(own)
        assert issue.requests == sum(p.requests for p in issue_over_time(reader, own, 1800))
        assert issue.conversations == reader.conversations(own, 5)[1]
    (rule,) = build_report(reader, window).rules
    assert rule.requests == reader.count(replace(window, rule=rule.rule))


def test_long_windows_are_exact_at_their_edges_and_after_pruning(writer, reader, database):
    for number in range(50):
        writer.write(request(), age=900 + number * 1800)
    now = time.time()

    for hours in (1, 7, 13, 22):
        window = Filter(since=now - hours * 3600, before=now - hours * 400, checked=True)
        assert build_report(reader, window).requests == reader.count(window)
        for step in (3600, 6 * 3600):
            points = traffic_over_time(reader, window, step)[""]
            assert [p.requests for p in points] == [reader.count(p.narrow(window)) for p in points]
    for hours in (20, 19, 18):
        retention.prune(database, Limits(hours * 3600, 1e9))
        assert build_report(reader, Filter()).requests == 2 * hours


def test_an_issue_and_its_tokens_outlive_its_records(writer, reader, database):
    ids = [writer.write(request(), findings=[finding()], usage=USAGE, age=age) for age in (9, 1)]
    (before,) = with_examples(reader, list_issues(reader, Filter()), Filter())
    assert (before.example["id"], before.summary) == (ids[1], "Bad.")

    delete_records(database)

    assert get_issue(reader, before.id, Filter()) == replace(before, example=None)
    usage = conversation_usage(reader, "c")
    assert (usage.input_tokens, usage.hit_rate) == (800, 0.75)


def test_retention_deletes_every_count_but_keeps_a_live_releases_first_sight(
    writer, reader, database
):
    for age, release in ((9000, "old"), (8000, "live"), (1, "live")):
        writer.write(request(), age=age, release=release, findings=[finding()], usage=USAGE)

    retention.prune(database, Limits(3600, 1e9))
    (release,) = releases_by_tag(reader)[""]
    assert (release.name, round(release.last - release.first, -2)) == ("live", 8000)

    retention.prune(database, Limits(0, 1e9))
    assert not any(database.rows(counted.table.select()) for counted in counts.COUNT_SPECS)


def write_many(writer, reader, database, fields):
    record = reader.get(writer.write(request(), usage=USAGE))
    entries = [Entry(record | {"id": f"x{n}"} | each) for n, each in enumerate(fields)]
    Archive(database, writer.faults.append).write(entries)


def test_cheap_conversations_give_way_before_a_flagged_record(
    writer, reader, database, monkeypatch
):
    monkeypatch.setattr(retention, "COSTLIEST_KEPT", 3)
    flagged, empty = writer.write(request(), findings=[finding()]), database.size()
    fields = [{"conversation": f"{n:0200}", "usage": {"input_tokens": n + 1}} for n in range(2000)]
    write_many(writer, reader, database, fields)

    retention.prune(database, Limits(1e9, 1.2 * empty + 300_000))

    report = build_report(reader, Filter())
    assert reader.get(flagged)
    assert reader.count(Filter()) == reader.count(Filter(conversation="c"))
    assert (report.requests, report.dearest[0].usage.input_tokens) == (2002, 2000)


def test_a_new_tag_release_and_tool_on_each_request_stay_under_the_cap(writer, reader, database):
    writer.write(request())
    cap = 1.2 * database.size() + 300_000
    fields = [
        {"tag": f"t{n}", "release": f"r{n}", "findings": [finding(subject=f"tool{n}")]}
        for n in range(2000)
    ]
    write_many(writer, reader, database, fields)
    assert len(list_issues(reader, Filter())) == 2000

    retention.prune(database, Limits(1e9, cap))

    assert database.size() <= cap
    assert build_report(reader, Filter()).safe_to_block is None


def test_counts_that_do_not_fit_in_memory_are_reported_as_lost(
    writer, reader, database, monkeypatch
):
    record, held = reader.get(writer.write(request())), counts.Counts()
    monkeypatch.setattr(counts, "MAX_ROWS_IN_MEMORY", 10)
    for number in range(20):
        held.add(record | {"tag": str(number)})
    with database.writing() as connection:
        held.write(connection)

    report = build_report(reader, Filter())
    assert (report.requests, report.safe_to_block) == (5, None)


def test_a_teams_own_rule_does_not_make_blocking_unsafe(writer, reader):
    own = [finding("acme/models")]
    writer.write(request(), findings=own, would_block=True, would_block_built_in=False)

    report = build_report(reader, Filter())

    assert (report.would_block, report.would_block_custom, report.safe_to_block) == (1, 1, True)
    assert reader.count(Filter(would_block=True, accepted=True)) == 0


def test_an_incident_is_found_by_what_its_conversation_said_earlier(writer, reader):
    writer.write(request(user("Count the lamps")), conversation="a")
    writer.write(request(user("Go on")), conversation="a", findings=[finding(incident="one")])
    writer.write(request(user("Go on")), conversation="b", findings=[finding(incident="two")])

    assert [incident.id for incident in reader.incidents(Filter(search="lamps"), 9)] == ["one"]


def test_calls_of_a_tool_are_found_apart_from_offers(writer, reader):
    ids = [writer.write(request(), calls=[{"name": n, "id": "t"}]) for n in ("a_b", "axb", "a_bc")]

    assert reader.ids(Filter(call="a_b")) == ids[:1]


@pytest.mark.parametrize("blamed", [None, "sibling-text"])
def test_a_rejected_request_counts_as_an_error(writer, reader, blamed):
    rejection = {"kind": "request", "rule": blamed, "path": None, "source": "client", "cause": ""}
    fields = refused(400, "No.", rejection=rejection, incident=None if blamed else "f")
    id = writer.write(request(), findings=[finding(severity="warning")], **fields)
    writer.write(request(), findings=[finding(severity="warning", incident="other")])

    assert reader.ids(Filter(severity="error")) == [id]
    assert len(reader.incidents(Filter(severity="error"), 9)) == 1
