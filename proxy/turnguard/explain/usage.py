"""Adds up tokens and cost."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from turnguard.base.words import counted
from turnguard.store.counts import CONVERSATIONS
from turnguard.store.filter import Filter
from turnguard.store.prices import has_prices
from turnguard.store.reader import Reader
from turnguard.store.tables import USAGE


@dataclass(frozen=True, slots=True)
class Usage:
    requests: int
    input_tokens: int
    """This counts the whole prompt, including cache reads and cache writes."""
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost: float
    """This is in dollars, and covers only the requests that have a price."""
    unpriced: int
    """This counts the requests that used tokens and have no price."""

    @classmethod
    def of(cls, counts: Iterable[Mapping[str, Any]]) -> Self:
        rows = list(counts)
        return cls(**{name: sum(row[name] for row in rows) for name in ("requests", *USAGE)})

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost_usd(self) -> float | None:
        """Returns None if nothing has a price, and a lower bound if some requests have none."""
        return None if self.unpriced and not self.cost else round(float(self.cost), 8)

    @property
    def hit_rate(self) -> float | None:
        """Returns the fraction of input tokens that was read from the cache."""
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else None

    @property
    def cost_text(self) -> str:
        if self.cost_usd is None:
            return "no price"
        dollars = f"${self.cost:,.4f}" if 0 < self.cost < 1 else f"${self.cost:,.2f}"
        if 0 < self.cost < 0.00005:
            dollars = f"${self.cost:.6f}"
        return f"over {dollars}" if self.unpriced else dollars

    @property
    def sentence(self) -> str:
        cached = f" ({self.hit_rate:.0%} from the cache)" if self.hit_rate is not None else ""
        tokens = f"{counted(self.input_tokens, 'token')} in{cached}, {self.output_tokens:,} out"
        return f"{tokens}, {self.cost_text}"

    @property
    def why_unpriced(self) -> str:
        if not self.unpriced:
            return ""
        if not has_prices():
            return "For prices, install turnguard[prices] where the proxy runs."
        return (
            f"No price for {counted(self.unpriced, 'request')}: the proxy that recorded them "
            "lacked turnguard[prices], or its genai-prices did not know the model."
        )

    def as_json(self) -> dict[str, Any]:
        tokens = {name: getattr(self, name) for name in USAGE if name.endswith("_tokens")}
        return tokens | {
            "cache_hit_rate": self.hit_rate,
            "cost_usd": self.cost_usd,
            "unpriced_requests": self.unpriced,
        }


def conversation_usage(reader: Reader, conversation: str) -> Usage:
    """Returns a conversation's usage, including the exchanges that have been pruned."""
    return Usage.of(reader.counts(CONVERSATIONS, Filter(conversation=conversation), ()))


def exchange_usage(reader: Reader, id: str) -> Usage:
    return Usage.of(reader.usage(id))
