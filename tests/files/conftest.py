import json

import pytest

from tests.click_runner import invoke


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    return invoke


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text or a JSON value to a file, and returns its path."""

    def save(content, name="saved.json"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def found(run, save):
    """The rule, severity and line of each finding in a file, notes apart."""

    def found(content):
        lines = [
            json.loads(line) for line in run("check", "--json", save(content)).stdout.splitlines()
        ]
        assert lines
        findings = [f for line in lines for f in line["findings"] if f["severity"] != "note"]
        return [(f["rule"], f["severity"], f["line"]) for f in findings]

    return found
