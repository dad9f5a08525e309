import asyncio
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.builders import mixed_turn
from tests.harness import TURNGUARD, json_lines
from turnguard_rules import RULES

ROOT = Path(__file__).parents[2]


def test_the_demo_catches_its_faults_and_says_how_to_look_closer(cli):
    played = cli("demo", env={"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "TURNGUARD_MODE": "log"})

    records = json_lines(cli("log", "--all", "--json").stdout)
    caught = [
        finding["rule"] for r in records if r["action"] == "blocked" for finding in r["findings"]
    ]
    assert caught == ["tool-result-missing", "sibling-text", "tools-changed", "container-missing"]
    assert (played.returncode, played.stderr, len(records)) == (0, "", 24)
    assert "origin: in request 8" in played.stdout
    assert played.stdout.count("BadRequestError") == 4
    assert " view --data-dir " in played.stdout.splitlines()[-1]


async def test_the_console_log_explains_a_fault_once(http, data_dir):
    flags = [
        "--upstream",
        "http://127.0.0.1:9",
        "--port",
        "0",
        "--mode",
        "block",
        "--data-dir",
        data_dir,
    ]
    command = [*TURNGUARD, "serve", "--log-format", "console", *flags]
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        await process.stdout.readuntil(b"ANTHROPIC_BASE_URL=")
        url = (await process.stdout.readline()).decode().strip()
        for _ in range(2):
            await http.post(f"{url}/v1/messages", json=mixed_turn().reply("Stop."))
    finally:
        process.terminate()
    output = (await process.communicate())[0].decode()

    assert (output.count("BLOCKED"), output.count("has no tool_result")) == (2, 1)
    assert "again, 2 times now" in output


def test_rules_lists_every_rule_and_shows_a_page(cli):
    listing, unknown = cli("rules").stdout, cli("rules", "sibling-txt")

    assert all(id in listing for id in RULES)
    assert "## Why it matters" in cli("rules", "sibling-text").stdout
    assert (unknown.returncode, "did you mean sibling-text" in unknown.stderr) == (2, True)


def test_the_rule_reference_is_current(cli):
    assert cli("rules", "--markdown").stdout == (ROOT / "docs" / "rules.md").read_text(), (
        "run make docs"
    )


def test_the_wheel_holds_every_file_of_both_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )

    [wheel] = tmp_path.glob("*.whl")
    sources = (ROOT / "proxy", ROOT / "rules")
    files = {
        p.relative_to(s).as_posix()
        for s in sources
        for p in s.rglob("*")
        if p.is_file() and p.suffix != ".pyc"
    }
    assert files <= set(zipfile.ZipFile(wheel).namelist())
