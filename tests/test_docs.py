"""The manual's links, paths, commands and examples work as they are written."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import orjson
import pytest

from tests.harness import json_lines, run_cli
from turnguard.cli import COMMANDS, turnguard
from turnguard.config.settings import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The rules' own tests run the examples on their generated page.
WRITTEN = [page for page in PAGES if page.name != "rules.md"]
FENCE = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

SESSION = "0a1b2c3d-0000-4000-8000-000000000000"
AGENT = """
import anthropic

hello = [{"role": "user", "content": "Hi"}]
anthropic.Anthropic().messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=hello)
"""
# These need no upstream and end by themselves. So does `run --mock`.
OFFLINE = {"check", "diff", "export", "fix", "issues", "log", "report", "rules", "show"}


def blocks(*languages, pages=WRITTEN):
    found = (block for page in pages for block in FENCE.findall(page.read_text()))
    return [text for _, language, text in found if language in languages]


def code_spans(page):
    return re.findall(r"`([^`\n]+)`", FENCE.sub("", page.read_text()))


def command_lines():
    lines = "".join(blocks("sh", "console", "yaml")).splitlines()
    pattern = r"(?:\$ |\s*- run: )?(?:[A-Z_]+=\S+ )*(turnguard .*?)(?: +#.*)?"
    return sorted({found[1] for line in lines if (found := re.fullmatch(pattern, line))})


def parse(line):
    _, name, *arguments = shlex.split(re.split(r" [|>] ", line)[0])
    assert name in COMMANDS, line
    turnguard.get_command(None, name).make_context(name, arguments)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with the files that the manual's commands name."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    session = tmp_path / ".claude/projects/shop" / f"{SESSION}.jsonl"
    request = {"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "Hi"}]}
    line = {"type": "user", "uuid": "1", "parentUuid": None, "sessionId": SESSION}
    session.parent.mkdir(parents=True)
    session.write_bytes(orjson.dumps(line | {"message": request["messages"][0]}) + b"\n")
    (tmp_path / "request.json").write_bytes(orjson.dumps(request))
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "turnguard.toml").write_text(blocks("toml", pages=[ROOT / "docs/staging.md"])[0])
    (tmp_path / "incident.jsonl").write_text('"Hello."\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return tmp_path


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's data folder, and the id of its last rejected exchange."""
    folder = tmp_path_factory.mktemp("demo")
    assert run_cli("demo", "--data-dir", folder).returncode == 0
    return folder, json_lines(run_cli("log", "--json", "--data-dir", folder).stdout)[-1]["id"]


@each_page
def test_every_link_within_the_repository_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []


@pytest.mark.parametrize("name", ["architecture.md", "storage.md"])
def test_every_source_path_exists(name):
    page = ROOT / "docs" / name
    text = " ".join([*code_spans(page), *blocks("", pages=[page])])
    paths = re.findall(r"(?<![\w/.])(?:\w+/)*\w+(?:\.py|\.html|/)(?![\w/])", text)
    sources = [p for top in ("proxy", "rules", "tests") for p in (ROOT / top).rglob("*")]
    assert paths
    assert [path for path in paths if not any(s.match(path) for s in sources)] == []


@pytest.mark.parametrize("line", command_lines())
def test_every_command_line_parses(line, project):
    parse(line)


@each_page
def test_every_command_within_a_sentence_parses(page, project):
    for name in ("FILE", "tests/cassettes"):
        (project / name).mkdir(parents=True)
    for span in code_spans(page):
        if span.startswith("turnguard "):
            # A sentence may name a command without its arguments.
            with suppress(click.MissingParameter):
                parse(span)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", [line for line in command_lines() if line.split()[1] in OFFLINE or "--mock" in line]
)
def test_every_offline_command_runs_on_the_demos_store(line, project, demo):
    folder, exchange = demo
    line = re.sub(r"(show|diff|export) (ID|[0-9a-f]{8})", rf"\1 {exchange}", line)
    variables = {
        "TURNGUARD_DATA_DIR": str(shutil.copytree(folder, project / "data")),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }

    ran = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line.replace("SESSION", SESSION)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )

    # The gates fail, because the demo has no such release.
    assert ran.returncode == (1 if "--release" in line else 0), ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.split()[0])
def test_every_toml_block_loads_as_settings(text, tmp_path):
    (tmp_path / "turnguard.toml").write_text(text)

    assert load_settings({"config": tmp_path / "turnguard.toml"}).given > {"rule", "rule_files"}


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: page.name)
def test_every_python_block_compiles_and_those_with_imports_run(page, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    for text in blocks("python", pages=[page]):
        tree = ast.parse(text)
        # The library's examples continue one another, and tests/rules/test_library.py runs them.
        if page.name != "library.md" and isinstance(tree.body[0], ast.Import | ast.ImportFrom):
            exec(text, {"__name__": "example"})


def test_every_json_block_parses():
    for text in blocks("json"):
        assert orjson.loads(text if text.startswith("{") else f"{{{text}}}")


@pytest.mark.slow
def test_the_mock_plays_the_script_of_the_guide(project):
    script = blocks("yaml", pages=[ROOT / "docs/testing.md"])[0]
    (project / "script.yaml").write_text(script)
    (project / "agent.py").write_text(AGENT.replace("anthropic.A", "r = anthropic.A") + "print(r)")

    ran = run_cli("run", "--mock", "--script", "script.yaml", "--", sys.executable, "agent.py")

    assert "I will look." in ran.stdout
