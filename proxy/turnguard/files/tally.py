"""Counts the outcomes of a run of `check` or `fix`, and gives its exit status."""

from collections import Counter
from dataclasses import dataclass

from turnguard.base.record import CacheMissRecord
from turnguard.files.checking import CheckedRequest, Outcome
from turnguard.files.errors import Unchecked
from turnguard_rules import Severity


@dataclass(slots=True)
class CacheCause:
    first: CacheMissRecord
    place: str
    """The file and line of the first cache miss with this cause."""
    requests: int = 0
    tokens: int = 0


class CheckTotals:
    def __init__(self) -> None:
        self.kinds = Counter[str]()
        """The number of checked requests of each kind."""
        self.severities = Counter[Severity]()
        self.cache_causes: dict[str, CacheCause] = {}
        self.unchecked = Counter[str]()
        self.rejections = self.failures = self.broken = self.would_block = 0

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome, CheckedRequest):
            replayed = outcome.replayed
            self.kinds[outcome.recorded.kind] += 1
            self.severities.update(finding.severity for finding in outcome.shown)
            self.would_block += any(map(outcome.blocks, replayed.findings))
            self.rejections += replayed.rejection is not None
            self.failures += replayed.rejection is None and replayed.error is not None
        elif isinstance(outcome, Unchecked):
            self.unchecked[outcome.api] += 1
        else:
            self.broken += outcome.is_failure

    def add_cache_miss(self, file: str, result: CheckedRequest) -> None:
        if (miss := result.cache_miss) is None:
            return
        if miss["cause"] not in self.cache_causes:
            self.cache_causes[miss["cause"]] = CacheCause(miss, f"{file}:{result.line()}")
        self.cache_causes[miss["cause"]].requests += 1
        self.cache_causes[miss["cause"]].tokens += miss["tokens"]

    @property
    def status(self) -> int:
        return 2 if self.broken or not self.kinds else 1 if self.would_block else 0
