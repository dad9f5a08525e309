"""Estimates what a response cost, at the list prices that the `genai-prices` package holds."""

from datetime import datetime
from functools import cache
from importlib.util import find_spec

from turnguard.base.record import Record
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.usage import Tokens

# The package does not know of this surcharge for inference that stays in the United States.
US_ONLY_FACTOR = 1.1


@cache
def has_prices() -> bool:
    return find_spec("genai_prices") is not None


def cost_of(record: Record) -> float | None:
    """Returns the cost in dollars, or None if there is no usage or a model has no price."""
    usage = record["usage"]
    if not (usage and record["model"] and has_prices()):
        return None
    try:
        return sum(_price(record, usage, part) for part in _billed_parts(usage))
    except Exception:  # noqa: BLE001 - an unknown model raises, and no price is worth a record
        return None


def _billed_parts(usage: Object) -> list[Object]:
    """Returns each billed usage. The totals omit compactions, advisors and fallback attempts."""
    iterations = [as_object(each) for each in as_list(usage.get("iterations"))]
    if not iterations:
        return [usage]
    if any(each.get("type") == "fallback_message" for each in iterations):
        # An attempt that was refused before any output is not billed.
        iterations = [i for i in iterations if i.get("type") != "message" or i.get("output_tokens")]
    # Searches are counted only in the totals.
    return [*iterations, {"server_tool_use": usage.get("server_tool_use")}]


def _price(record: Record, usage: Object, part: Object) -> float:
    # This import takes longer than all the rest of a command that only reads.
    from genai_prices import Usage, calc_price

    tokens = Tokens.of(part)
    # The split by lifetime can fall short of the total. The remainder lasts five minutes.
    for_an_hour = _count(part.get("cache_creation"), "ephemeral_1h_input_tokens")
    counts = Usage(
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cache_read_tokens,
        cache_write_tokens=tokens.cache_write_tokens,
        cache_write_1h_tokens=min(for_an_hour, tokens.cache_write_tokens),
        web_searches=_count(part.get("server_tool_use"), "web_search_requests"),
    )
    model = as_text(part.get("model")) or record["model"] or ""
    price = calc_price(
        counts,
        model,
        provider_id=_provider(model, record["path"]),
        genai_request_timestamp=datetime.fromisoformat(record["time"]),
        price_context={
            "speed": as_text(usage.get("speed")),
            "processing": as_text(usage.get("service_tier")),
        },
    )
    return float(price.total_price) * (US_ONLY_FACTOR if usage.get("inference_geo") == "us" else 1)


def _provider(model: str, path: str) -> str | None:
    """Returns the provider's id, or None to let the package choose by the model's name."""
    if "anthropic." in model:
        return "aws"
    return "google" if "/publishers/anthropic/" in path else None


def _count(parent: Json, name: str) -> int:
    value = as_object(parent).get(name)
    return value if type(value) is int and 0 <= value < 1 << 31 else 0
