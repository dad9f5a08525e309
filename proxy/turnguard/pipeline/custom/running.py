"""Runs the custom rules on a request. A rule that fails is skipped, and the others still count."""

import json
import time
from collections import deque

from turnguard.pipeline.custom.errors import CustomRuleError
from turnguard.pipeline.custom.jobs import RuleJob, Sources
from turnguard.pipeline.custom.pool import Pool, Worker, WorkerError
from turnguard.pipeline.exchange import Exchange
from turnguard_rules import Finding, Severity
from turnguard_rules.engine import Fault
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.wire.route import Endpoint

# A rule that hangs this often in a minute is paused, or it would delay every request.
MAX_HANGS, PAUSE_SECONDS = 3, 60


class CustomRules:
    """Threads may share one."""

    def __init__(self, sources: Sources, timeout: float) -> None:
        self._pool = Pool(sources, timeout)
        self.pages = self._pool.pages
        self._hangs = {page.id: deque[float](maxlen=MAX_HANGS) for page in self.pages}

    def due(self, exchange: Exchange) -> list[str]:
        is_checked = exchange.endpoint in (Endpoint.MESSAGES, Endpoint.BATCH)
        if not is_checked or not isinstance(exchange.body, SplitBody):
            return []
        return [page.id for page in self.pages if exchange.policy.runs(page.id)]

    def check(
        self, exchange: Exchange, asked_at: float | None
    ) -> tuple[list[Finding], list[Fault]]:
        findings: list[Finding] = []
        faults: list[Fault] = []
        if not (due := self.due(exchange)):
            return findings, faults
        request, is_batch = exchange.request, exchange.endpoint is Endpoint.BATCH
        data = exchange.data or json.dumps(request.whole, default=str, skipkeys=True).encode()
        # All of a request's rules share one allowance for waiting in line.
        waited = 0 if asked_at is None else time.monotonic() - asked_at
        max_wait = self._pool.max_wait - waited
        for rule in due:
            job = RuleJob(rule, data, request.model, request.messages_only, is_batch)
            try:
                if self._is_paused(rule):
                    raise CustomRuleError(rule, "keeps hanging, and is paused for a minute")
                started = time.monotonic()
                worker = self._pool.take(max_wait)
                max_wait -= time.monotonic() - started
                if worker is None:
                    raise CustomRuleError(rule, "found no worker free in time")
                findings += self._run(worker, job)
            except CustomRuleError as fault:
                faults.append((rule, fault))
        return findings, faults

    def _run(self, worker: Worker, job: RuleJob) -> list[Finding]:
        try:
            reply = worker.ask(job)
        except WorkerError as error:
            reply = {"error": str(error), "hung": True}
        finally:
            self._pool.give_back(worker)
        if reply.get("hung"):
            self._hangs[job.rule].append(time.monotonic())
        if "error" in reply:
            raise CustomRuleError(job.rule, reply["error"])
        # As with the built-in rules, one item's fault must not stop a whole batch.
        return [
            Finding(job.rule, Severity(grade), tuple(path), message, hint, tentative=job.is_batch)
            for grade, path, message, hint in reply["problems"]
        ]

    def _is_paused(self, rule: str) -> bool:
        hangs = list(self._hangs[rule])
        if len(hangs) < MAX_HANGS:
            return False
        is_frequent = hangs[-1] - hangs[0] < PAUSE_SECONDS
        return is_frequent and time.monotonic() - hangs[-1] < PAUSE_SECONDS
