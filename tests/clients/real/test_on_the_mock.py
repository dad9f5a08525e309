"""The verdicts that docs/testing.md gives for the frameworks' standard loops."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import TURNGUARD, json_lines

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize(
    ("program", "options", "broken"),
    [
        ("langgraph_agent.py", "output", []),
        ("langgraph_agent.py", "stream search", ["pause-turn", "cut-call"]),
        ("pydantic_ai_agent.py", "stream search", []),
        ("pydantic_ai_agent.py", "output", []),
        ("vercel_agent.mjs", "search", []),
        ("vercel_agent.mjs", "stream search", ["broken-stream"]),
        ("vercel_agent.mjs", "stream search careful", []),
        ("tool_runner.py", "stream search", ["cut-call"]),
        ("tool_runner.py", "stream search careful", []),
    ],
)
def test_each_kind_gets_its_verdict(installed, environment, tmp_path, program, options, broken):
    (tmp_path / "node_modules").symlink_to(installed / "node/node_modules")
    runner = "node" if program.endswith(".mjs") else installed / "py/bin/python"
    command = [runner, shutil.copy(PROGRAMS / program, tmp_path), *options.split()]

    done = subprocess.run(
        [*TURNGUARD, "run", "--mock", "--log-format", "json", *command],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
    )

    verdicts = json_lines(done.stderr[done.stderr.index('{"event"') :])[-1]["mock"]
    assert [v["kind"] for v in verdicts if v["outcome"] in ("broke", "stopped")] == broken
    assert sum(v["outcome"] != "not played" for v in verdicts) >= 4
    assert done.returncode == int(bool(broken))
