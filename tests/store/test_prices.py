"""The expected figures come from the list prices of 2026: Sonnet 4.5 at $3 and $15 a million."""

import pytest

from tests.builders import request
from turnguard.explain.report import build_report
from turnguard.store import prices
from turnguard.store.filter import Filter

pytest.importorskip("genai_prices")

SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"
PLAIN = {"input_tokens": 1000, "output_tokens": 1000}


def cost(usage, model=SONNET):
    record = {"usage": usage, "model": model, "path": "/v1/messages"}
    return prices.cost_of(record | {"time": "2026-10-20T00:00:00.000Z"})


@pytest.mark.parametrize(
    ("more", "thousandths"),
    [
        ({}, 18),
        ({"cache_read_input_tokens": 10_000, "cache_creation_input_tokens": None}, 21),
        # The split by lifetime falls short of the total, and the rest lasts five minutes.
        (
            {
                "cache_creation_input_tokens": 3000,
                "cache_creation": {"ephemeral_1h_input_tokens": 1000},
            },
            18 + 6 + 7.5,
        ),
        ({"server_tool_use": {"web_search_requests": 2}}, 38),
        ({"inference_geo": "us"}, 19.8),
        ({"service_tier": "batch"}, 9),
        ({"iterations": [PLAIN | {"type": "compaction"}, PLAIN | {"type": "message"}]}, 36),
        ({"iterations": [PLAIN, PLAIN | {"type": "advisor_message", "model": HAIKU}]}, 24),
        (
            {
                "iterations": [
                    {"type": "message", "input_tokens": 1000, "output_tokens": 0},
                    PLAIN | {"type": "fallback_message", "model": HAIKU},
                ]
            },
            6,
        ),
        ({"input_tokens": "many", "cache_creation": [], "iterations": 7}, 15),
    ],
)
def test_usage_is_priced(more, thousandths):
    assert cost(PLAIN | more) == pytest.approx(thousandths / 1000)


def test_a_clouds_model_id_has_its_own_price():
    assert cost(PLAIN, "us.anthropic.claude-sonnet-4-5-20250929-v1:0") == pytest.approx(0.0198)


def test_fast_mode_costs_more():
    assert cost(PLAIN | {"speed": "fast"}, "claude-opus-4-8") > cost(PLAIN, "claude-opus-4-8")


def test_an_unknown_model_has_no_price(writer, reader):
    writer.write(request(), tag="unknown", model="claude-of-tomorrow", usage=PLAIN)
    writer.write(request(), tag="known", model=SONNET, usage=PLAIN, conversation="dear")

    report = build_report(reader, Filter())

    tags = report.as_json()["tags"]
    assert (tags["unknown"]["cost_usd"], tags["known"]["cost_usd"]) == (None, 0.018)
    assert report.usage.cost_text == "over $0.0180"
    assert [each.conversation for each in report.dearest] == ["dear", "c"]


def test_without_the_package_the_report_says_how_to_get_prices(writer, reader, monkeypatch):
    for module in ("store.prices", "explain.usage"):
        monkeypatch.setattr(f"turnguard.{module}.has_prices", lambda: False)
    writer.write(request(), model=SONNET, usage=PLAIN)

    usage = build_report(reader, Filter()).usage

    assert usage.cost_usd is None
    assert "install turnguard[prices]" in usage.why_unpriced
