import io
import re

from tests.builders import request
from turnguard.explain.report import CacheCause, build_report
from turnguard.render.terminal.report import print_report
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter


def printed(report):
    print_report(Screen(out := io.StringIO()), report)
    return out.getvalue()


def test_cache_misses_are_ranked_by_tokens(writer, reader):
    for cause, tokens in (("a timestamp", 10), ("a timestamp", 20), ("tools reordered", 500)):
        writer.write(request(), cache_miss={"cause": cause, "tokens": tokens})

    report = build_report(reader, Filter())

    assert report.cache_misses == [
        CacheCause("tools reordered", 1, 500),
        CacheCause("a timestamp", 2, 30),
    ]
    assert "500  tools reordered" in printed(report)


def test_unchecked_requests_are_counted_by_path_and_prove_nothing(writer, reader):
    for path in ("/model/a/converse", "/model/b/converse", "/v1/messages/count_tokens"):
        writer.write(request(), path=path, link=None)

    report = build_report(reader, Filter())

    assert (report.requests, report.unchecked, report.safe_to_block) == (0, {"/converse": 2}, None)
    assert "2 model requests not checked: 2 to /converse" in printed(report)


def test_many_rejections_fit_a_screen_with_the_commonest_first(writer, reader):
    refused = {"status": 400, "outcome": "refused", "verdict": "unexplained"}
    for number in range(60):
        path = f"tools.{number if number % 2 else 'x'}"
        rejection = {"kind": "request", "path": path, "rule": None, "cause": "Bad.", "hint": ""}
        writer.write(request(), rejection=rejection, **refused)

    text = printed(build_report(reader, Filter()))

    assert len(text.splitlines()) < 24
    assert re.search(r"Unexplained\n +30 +\w+ at tools.x: Bad.", text)
    assert "28 more: turnguard log --verdict unexplained" in text
