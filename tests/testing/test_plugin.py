"""The plugin, in a pytest of its own, on a project outside this one."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ENTRY_POINTS = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]
PLUGIN = ENTRY_POINTS["entry-points"]["pytest11"]["turnguard"]


@pytest.fixture
def run(tmp_path):
    """Gives what was printed, and each test's failure or None."""
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)

    def run(*flags, test=None):
        if test:
            (tmp_path / "cases.py").write_text(test)
        command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "--strict-markers", "cases.py"]
        done = subprocess.run(
            [*command, "--junitxml=report.xml", *flags],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        run.status = done.returncode
        cases = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
        return done.stdout, {case.get("name"): case.findtext("*") for case in cases}

    return run


@pytest.mark.parametrize("flags", [(), ("-p", "xdist", "-n", "1")], ids=["plain", "xdist"])
def test_exactly_the_tests_that_send_a_broken_turn_fail(run, flags):
    printed, failures = run("--turnguard", *flags)

    assert len(failures) == 13
    assert {name for name in failures if failures[name]} == {n for n in failures if "_fails" in n}
    assert "turnguard: 15 requests checked; 7 tests sent a broken turn." in printed
    swallowed = failures["test_fails_though_it_swallows_everything"]
    assert swallowed.startswith("turnguard: sibling-text at messages.2.content.1: ")
    assert re.search(
        r"cases.py:\d+: .*\n +send\(RESULT, TEXT\)\n +agent.py:\d+: in send", swallowed
    )
    assert "asyncio.gather(" in failures["test_fails_from_a_librarys_task"]
    assert "pool.submit(" in failures["test_fails_from_a_librarys_thread"]
    assert "did you mean sibling-text?" in failures["test_fails_when_no_such_rule_is_allowed"]


def test_a_rule_can_be_left_to_log_for_the_whole_run(run):
    flags = ("--turnguard-rule", "sibling-text=log", "-k", "swallows")

    printed, failures = run("--turnguard", *flags)

    assert list(failures.values()) == [None]
    assert "sibling-text was found, but failed nothing, in 1 test" in printed


def test_a_test_that_fails_by_itself_keeps_its_failure_and_gains_the_finding(run):
    test = "from agent import *\ndef test():\n  send(RESULT, TEXT)\n  raise KeyError"

    printed, failures = run("--turnguard", test=test)

    assert "KeyError" in failures["test"]
    assert "turnguard: sibling-text at" in printed


def test_a_broken_turn_at_import_fails_its_module(run):
    _, failures = run("--turnguard", test="from agent import *\nsend(RESULT, TEXT)")

    assert "cases.py:2: in <module>" in failures["cases"]


def test_any_client_of_the_http_library_is_seen_but_not_an_applications_own_path(run):
    test = (
        "from agent import *\n"
        "client = http.Client(transport=TRANSPORT, base_url='http://127.0.0.1')\n"
        "def test_raw(): client.post('/v1/messages', json=request(RESULT, TEXT))\n"
        "def test_own(): client.post('/messages', json={'messages': []})\n"
    )

    printed, failures = run("--turnguard", test=test)

    assert ("sibling-text" in failures["test_raw"], failures["test_own"]) == (True, None)
    assert "1 request checked" in printed


def test_a_run_with_no_request_says_so(run):
    printed, _ = run("--turnguard", test="def test(): pass")

    assert "turnguard: no request was seen" in printed


@pytest.mark.parametrize("flags", [(), ("-p", "xdist", "-n", "1")], ids=["plain", "xdist"])
@pytest.mark.parametrize(("body", "status"), [("pass", 1), ("send()", 0)])
def test_a_run_that_requires_a_request_fails_without_one(run, flags, body, status):
    printed, _ = run("--turnguard-require", *flags, test=f"from agent import *\ndef test(): {body}")

    assert (run.status, "no request was seen" in printed) == (status, bool(status))


def test_a_broken_response_is_laid_to_the_upstream_unless_the_mock_broke_it(run):
    test = (
        "from agent import *\n"
        "import pytest\n"
        "from turnguard.testing.replies import event, message\n"
        "class Dropped(http.SyncByteStream):\n"
        "  def __iter__(self):\n"
        "    yield event('message_start', message=message() | {'stop_reason': None})\n"
        "    raise http.ReadError('dropped')\n"
        "def test_dropped():\n"
        "  transport = http.MockTransport(lambda _: http.Response(200, stream=Dropped()))\n"
        "  client = CLIENT.copy(http_client=http.Client(transport=transport), max_retries=0)\n"
        "  with pytest.raises(Exception): list(client.messages.create(**request(), stream=True))\n"
        "@pytest.mark.turnguard_mock(play=['cut-call'])\n"
        "def test_cut(turnguard_mock):\n"
        "  list(anthropic.Anthropic().messages.create(**request(), stream=True))\n"
    )

    printed, failures = run("--turnguard", "--turnguard-strict", test=test)

    assert not any(failures.values())
    [remark] = [line for line in printed.splitlines() if "was found" in line]
    assert "response-incomplete (the upstream's fault)" in remark
    assert "test_dropped" in remark


def test_a_teams_own_rule_fails_a_test_unless_it_is_allowed(run, tmp_path):
    (tmp_path / "own.py").write_text(
        "from turnguard_rules import Problem, custom_rule\n"
        "@custom_rule('acme/never', severity='error')\n"
        "def never(body):\n"
        "    'No request may be sent.'\n"
        "    yield Problem(('model',), 'Not this.', 'Stop.')\n"
    )
    test = (
        "from agent import *\nimport pytest\ndef test_plain(): send()\n"
        "@pytest.mark.turnguard_allow('acme/never')\ndef test_allowed(): send()"
    )

    _, failures = run("--turnguard", "--turnguard-rule-file", "own.py", test=test)

    assert ("acme/never" in failures["test_plain"], failures["test_allowed"]) == (True, None)


def test_without_the_flag_nothing_is_loaded_or_said(run):
    test = (
        "import sys, pytest\n"
        "@pytest.mark.turnguard_allow()\n"
        "def test(): assert not {'anthropic', 'aiohttp', 'turnguard_rules'} & {*sys.modules}"
    )

    printed, failures = run(test=test)

    assert failures == {"test": None}
    assert "turnguard:" not in printed
