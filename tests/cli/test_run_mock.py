"""`turnguard run --mock` as a gate: it passes sound loops, and no others."""

import json
import sys
from pathlib import Path

import pytest

from tests import builders as b
from tests.harness import json_lines
from turnguard.run.summary import conclusion
from turnguard.run.tally import Tally
from turnguard.testing.api import error
from turnguard.testing.background import scripted_api

pytestmark = pytest.mark.slow

AGENT = sys.executable, Path(__file__).parents[1] / "testing/project/plain_agent.py"
WHOLE = ("single-call", "parallel-calls", "no-arguments")
SOUND = dict.fromkeys((*WHOLE, "cut-call", "broken-stream"), "survived")


@pytest.fixture
def gate(cli):
    """Gives the exit status, and the outcome of each kind that was played."""

    def run(*habits, flags=(), **options):
        done = cli("run", "--mock", "--log-format", "json", *flags, *AGENT, *habits, **options)
        verdicts = json_lines(done.stderr[done.stderr.index('{"event"') :])[-1]["mock"]
        played = {v["kind"]: v["outcome"] for v in verdicts if v["outcome"] != "not played"}
        return done.returncode, played

    return run


@pytest.mark.parametrize(
    ("habits", "status", "broken"),
    [
        ("retries prints-live", 0, ()),
        ("prints-live", 0, ()),
        ("has-output-tool", 0, ()),
        ("hands-on-half", 1, ("cut-call", "broken-stream")),
        ("keeps-half", 1, ("broken-stream",)),
        ("joins-half", 1, ("broken-stream",)),
        ("trusts-json", 1, ("no-arguments",)),
        ("trusts-json answers-one-call", 1, ("no-arguments", "parallel-calls")),
        ("always-fails", 3, ()),
    ],
)
def test_every_kind_that_applies_gets_its_own_verdict(gate, habits, status, broken):
    assert gate(*habits.split()) == (status, SOUND | dict.fromkeys(broken, "broke"))


def test_a_sound_loop_is_shown_once_with_none_of_the_mocks_own_faults(cli):
    done = cli("run", "--mock", "--strict", *AGENT)

    assert (done.returncode, done.stdout.count("Answer:")) == (0, 1)
    assert done.stderr.lstrip().startswith("The mock's turns")
    assert done.stderr.endswith("6 checked requests, nothing wrong.\n")


def test_a_fault_that_breaks_every_kind_is_printed_once(cli):
    done = cli("run", "--mock", *AGENT, "text-first")

    assert done.returncode == 1
    assert (done.stderr.count("comes before the result"), done.stderr.count("Traceback")) == (1, 1)
    assert f"did not survive {', '.join(WHOLE)}." in " ".join(done.stderr.split())


def test_each_run_gets_the_same_input(gate):
    assert gate("reads-stdin", input="How many desks?") == (0, SOUND)


def test_a_loop_of_one_step_is_not_run_forever(gate):
    assert gate("takes-one-step") == (0, SOUND | dict.fromkeys(WHOLE, "stopped"))


@pytest.mark.parametrize("kind", ["cut-call", "broken-stream"])
def test_one_unfinished_kind_can_be_played_alone_and_shows_its_output(cli, kind):
    honest = cli("run", "--mock", "--play", kind, *AGENT)
    careless = cli("run", "--mock", "--play", kind, *AGENT, "hands-on-half")

    assert (honest.returncode, careless.returncode) == (0, 1)
    assert "The reply is unfinished." in honest.stderr
    assert careless.stdout.startswith("Answer: unfinished_")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("true",), "nothing was tested"),
        (("--play", "pause-turn", "--play", "single-call", *AGENT), "did not test pause-turn"),
    ],
)
def test_a_run_that_did_not_test_what_it_should_fails(cli, tmp_path, words, complaint):
    done = cli("run", "--mock", "--junit", tmp_path / "junit.xml", *words)

    assert done.returncode == 1
    assert complaint in " ".join(done.stderr.split())
    assert '<failure type="not-tested"' in (tmp_path / "junit.xml").read_text()


def test_a_signal_ends_the_runs(cli, tmp_path):
    script = f'echo >> {tmp_path}/runs; "$@"; kill $PPID; exec sleep 20'

    done = cli("run", "--mock", "sh", "-c", script, "sh", *AGENT)

    assert (done.returncode, (tmp_path / "runs").read_text()) == (143, "\n")


def test_a_run_that_lost_records_fails():
    tally = Tally()

    tally.add_events([{"event": "records_lost", "count": 2}])

    assert tally.has_failed
    assert "records of 2 requests were lost" in conclusion(tally)


CALLS = b.response(b.call("toolu_1"), b.call("toolu_2"))
MISSING = (
    "messages.2: `tool_use` ids were found without `tool_result` blocks immediately after: toolu_2."
)


@pytest.fixture
def record(cli, tmp_path):
    """Runs the buggy agent into an incident, and gives its export."""

    def record(habit, *steps, mode="log"):
        with scripted_api(*steps) as api:
            cli("run", "--upstream", api.url, "--mode", mode, "--log-format=json", *AGENT, habit)
        records = json_lines(cli("log", "--json").stdout)
        [failed] = [found["id"] for found in records if found["status"] == 400]
        (tmp_path / "incident.jsonl").write_text(cli("export", failed).stdout)
        return tmp_path / "incident.jsonl"

    return record


@pytest.mark.parametrize(
    ("habit", "steps", "mode"),
    [
        ("answers-one-call", lambda: [CALLS, error(400, MISSING)], "log"),
        ("answers-one-call", lambda: [CALLS], "block"),
        ("sends-odd-field", lambda: [error(400, "service_tier: Not for this model.")], "log"),
        ("sends-odd-field", lambda: [CALLS, error(400, "Something is off.")], "log"),
    ],
    ids=["a rule knows", "blocked", "the API names a place", "nobody knows"],
)
def test_an_incident_fails_before_the_fix_and_passes_after(gate, record, habit, steps, mode):
    flags = ("--script", record(habit, *steps(), mode=mode))

    assert gate(habit, flags=flags) == (1, {"recorded-rejection": "broke"})
    assert gate(flags=flags) == (0, {"recorded-rejection": "survived"})


def keep(file, *numbers):
    export = json.loads(file.read_text())
    file.write_text(json.dumps(export | {"exchanges": [export["exchanges"][n] for n in numbers]}))


def test_the_rejected_request_alone_is_enough(gate, record):
    file = record("answers-one-call", CALLS, error(400, MISSING))
    keep(file, 1)

    assert gate("answers-one-call", flags=("--script", file))[0] == 1
    assert gate(flags=("--script", file)) == (0, {"recorded-rejection": "survived"})


def test_the_fix_may_be_to_stop_but_not_before_the_reply_that_set_the_fault_off(gate, record):
    file = record("answers-one-call", CALLS, error(400, MISSING))
    assert gate("takes-one-step", flags=("--script", file))[0] == 0

    keep(file, 0, 0, 1)

    assert gate("takes-one-step", flags=("--script", file)) == (1, {})
