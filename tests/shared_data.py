"""Recorded traffic and reported bugs, kept beside the checkout. Without them, tests skip.

Call these inside a test. Their values are cached, so copy one before you change it.
"""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_path(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def recordings():
    """Every recording that has requests. Replay the `exchanges` of each in order."""
    paths = sorted(shared_path("traffic").glob("*.jsonl.gz"))
    return [r for p in paths if not p.name.startswith("responses-only") for r in _lines(p)]


def responses_only():
    """The recordings whose request bodies were not kept."""
    paths = sorted(shared_path("traffic").glob("responses-only*.jsonl.gz"))
    return [recording for path in paths for recording in _lines(path)]


def streams():
    """The name and bytes of every stream that the API answered with a 200."""
    return [
        (recording["name"], exchange["response"]["sse"].encode())
        for recording in recordings() + responses_only()
        for exchange in recording["exchanges"]
        if exchange["response"]["status"] == 200 and exchange["response"].get("sse")
    ]


def reported_cases():
    """Conversations whose last request breaks the rule in `expect`, and `fixed` does not."""
    return _lines(shared_path("cases/reported.jsonl"))


def rejected_cases():
    """Conversations that end in the API's 400, with the `path` in `expect` to look at."""
    return _lines(shared_path("cases/rejected.jsonl"))


def subtle_cases():
    """Broken responses, failures with a 200, odd requests that are accepted, and more 400s."""
    return _lines(shared_path("cases/subtle.jsonl"))


@cache
def _lines(path):
    data = path.read_bytes()
    data = gzip.decompress(data) if path.suffix == ".gz" else data
    return [json.loads(line) for line in data.splitlines() if line.strip()]
