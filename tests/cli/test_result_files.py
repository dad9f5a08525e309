"""SARIF and JUnit XML, from `check` and from `run`."""

import asyncio
import sys
from xml.etree import ElementTree

import orjson
import pytest

from tests import builders as b
from tests.cli.test_run import BROKEN, DOUBTFUL, HEALTHY, POST
from tests.click_runner import invoke
from tests.redaction.made_up import OPAQUE_TOKEN
from turnguard.base.errors import UserError
from turnguard.render import results
from turnguard.render.junit import junit
from turnguard.render.results import Result, Results
from turnguard.render.sarif import sarif
from turnguard.testing.api import error

FLAGS = ("--sarif", "out/found.sarif", "--junit", "out/found.xml")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, one level down in a repository."""
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "agent").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("GITHUB_WORKFLOW_REF", raising=False)
    return folder


def check(*arguments, **options):
    return invoke("check", *arguments, **options)


def save(path, body):
    path.write_bytes(orjson.dumps(body, option=orjson.OPT_INDENT_2))


def written(folder):
    (run,) = orjson.loads((folder / "out/found.sarif").read_bytes())["runs"]
    return run, ElementTree.parse(folder / "out/found.xml").getroot()


def place(result):
    location = result["locations"][0]["physicalLocation"]
    return location["artifactLocation"]["uri"], location["region"]["startLine"]


def test_check_puts_each_finding_at_its_line_from_the_repositorys_root(folder):
    for name, body in (("a b#.json", BROKEN), ("doubt.json", DOUBTFUL), ("good.json", HEALTHY)):
        save(folder / name, body)

    done = check(".", *FLAGS)

    assert (done.exit_code, done.stdout) == (1, check(".").stdout)
    run, suites = written(folder)
    broken, doubtful = run["results"]
    assert (broken["ruleId"], broken["level"]) == ("tool-result-missing", "error")
    assert (doubtful["ruleId"], doubtful["level"]) == ("sibling-text", "warning")
    uri, line = place(broken)
    assert uri == "agent/a%20b%23.json"
    assert f"a b#.json:{line}: error" in done.stdout
    rule = run["tool"]["driver"]["rules"][broken["ruleIndex"]]
    assert (rule["id"], "## " in rule["help"]["markdown"]) == ("tool-result-missing", True)
    assert [(suite.get("file"), suite.get("failures")) for suite in suites] == [
        ("agent/a b#.json", "1"),
        ("agent/doubt.json", "0"),
        ("agent/good.json", "0"),
    ]
    assert (suites.get("tests"), suites.get("failures")) == ("4", "1")


def test_a_fingerprint_outlasts_new_lines_and_tells_two_sightings_apart(folder):
    def fingerprints(before):
        (folder / "log.jsonl").write_bytes(before + (orjson.dumps(BROKEN) + b"\n") * 2)
        check("log.jsonl", *FLAGS)
        return [result["partialFingerprints"] for result in written(folder)[0]["results"]]

    first, second = fingerprints(b"")

    assert first != second
    assert fingerprints(orjson.dumps(HEALTHY) + b"\n") == [first, second]


def test_strict_makes_a_warning_a_failure(folder):
    check("-", "--strict", *FLAGS, input=orjson.dumps(DOUBTFUL))

    run, suites = written(folder)
    assert [result["level"] for result in run["results"]] == ["error"]
    assert suites.find(".//failure").get("type") == "sibling-text"


def test_a_file_that_cannot_be_read_is_no_success(folder):
    assert check("absent.json", *FLAGS).exit_code == 2

    run, suites = written(folder)
    assert run["invocations"][0]["executionSuccessful"] is False
    assert "cannot read it" in suites.find(".//error").get("message")


def test_a_recorded_rejection_is_a_result_and_keeps_no_secret(folder):
    refusal = {"error": {"message": f"messages.0.content: {OPAQUE_TOKEN} is not allowed."}}
    request = {"path": "/v1/messages", "headers": {"x-api-key": OPAQUE_TOKEN}, "body": HEALTHY}
    exchange = {"request": request, "response": {"status": 400, "body": refusal}}
    save(folder / "recording.json", {"name": "lamps", "exchanges": [exchange]})

    check("recording.json", *FLAGS)

    (result,) = written(folder)[0]["results"]
    assert result["ruleId"] == "api-rejection"
    assert "is not allowed" in result["message"]["text"]
    assert all(OPAQUE_TOKEN not in path.read_text() for path in (folder / "out").iterdir())


def test_a_file_of_another_kind_is_not_written_over(folder):
    save(folder / "first.json", BROKEN)

    with pytest.raises(UserError, match="is not JUnit XML"):
        check("--junit", "first.json", "second.json")

    assert orjson.loads((folder / "first.json").read_bytes()) == BROKEN


def test_users_text_stays_text(folder):
    found = Results()
    message = "\x00\x1b[2J\ufffe\ud800 <b>]]> [see](https://example.com) {0}"
    found.add(
        found.subject("\udcff\x07.json"), Result("loop-broke", "error", "x", message, "", True)
    )

    (result,) = orjson.loads(sarif(found))["runs"][0]["results"]
    failure = ElementTree.fromstring(junit(found)).find(".//failure")

    assert place(result) == ("agent/%FF%07.json", 1)
    assert result["message"]["text"].endswith(r"\[see\](https://example.com) {{0}}")
    assert failure.get("message").startswith(r"\u0000\u001b[2J\ufffe\ud800 <b>]]>")


def test_a_flood_of_warnings_leaves_room_for_a_failure(folder, monkeypatch):
    monkeypatch.setattr(results, "MAX_RESULTS", 2)
    found = Results()
    for fails in (False, False, False, True):
        found.add(found.subject("log"), Result("loop-broke", "warning", "x", "So.", fails=fails))

    (subject,) = found

    assert [placed.result.fails for placed in subject.results] == [False, False, True]
    assert subject.gaps == ["This file leaves out 1 more result."]


async def test_run_puts_each_incident_once_at_the_commands_file(folder, api, cli):
    (folder / "agent.py").write_text(POST)
    bodies = orjson.dumps([HEALTHY, BROKEN, BROKEN, DOUBTFUL]).decode()
    command = ("--", sys.executable, "agent.py", "/v1/messages", bodies, 3)

    async def run():
        api.will_answer(error(400, "messages.0.content: Not allowed."), b.response("Four."))
        flags = ("--upstream", api.url, "--mode", "block", *FLAGS)
        assert (await asyncio.to_thread(cli, "run", *flags, *command)).returncode == 3
        return written(folder)

    found, suites = await run()

    assert [(r["ruleId"], r["level"], place(r)) for r in found["results"]] == [
        ("tool-result-missing", "error", ("agent/agent.py", 1)),
        ("api-rejection", "warning", ("agent/agent.py", 1)),
        ("sibling-text", "warning", ("agent/agent.py", 1)),
    ]
    assert (suites.get("failures"), suites.get("errors")) == ("1", "1")
    assert (await run())[0]["results"] == found["results"]


def test_run_does_not_start_a_command_whose_results_it_cannot_write(folder, cli):
    (folder / "out").touch()

    done = cli("run", "--mock", *FLAGS, "--", "echo", "ran")

    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write out/found.sarif" in done.stderr
