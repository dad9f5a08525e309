"""Each exchange as an OpenTelemetry span, where the standard OTEL_* variables ask for that.

A span is made from the finished record, so it holds no content, and no request waits for it.
"""

import os
import threading
from collections.abc import Sequence
from urllib.parse import urlsplit

import structlog

from turnguard.base.record import Record, timestamp
from turnguard_rules.model.usage import Tokens
from turnguard_rules.wire import bedrock, vertex

log = structlog.get_logger()

Attributes = dict[str, str | int | tuple[str, ...] | None]

_SWITCHES = ("TRACES_EXPORTER", "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT")


class Traces:
    @classmethod
    def from_environment(cls, upstream: str) -> "Traces | None":
        is_off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
        exporter = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
        if is_off or exporter == "none" or not any(os.environ.get(f"OTEL_{s}") for s in _SWITCHES):
            return None
        try:
            return cls(exporter.split(","), upstream)
        except (ImportError, KeyError):
            advice = "Install turnguard's otel extra, or the exporter that OTEL_* names."
            log.warning("no_traces", effect=advice)
            return None

    def __init__(self, exporters: Sequence[str], upstream: str) -> None:
        from importlib.metadata import entry_points

        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        url = urlsplit(upstream)
        port = url.port or (443 if url.scheme == "https" else 80)
        self._server: Attributes = {"server.address": url.hostname, "server.port": port}
        resource = Resource.create({"service.name": "turnguard"})
        resource = resource.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        known = entry_points(group="opentelemetry_traces_exporter")
        for name in map(str.strip, exporters):
            exporter = known[_otlp_exporter() if name == "otlp" else name].load()
            self._provider.add_span_processor(BatchSpanProcessor(exporter()))
        self._tracer = self._provider.get_tracer("turnguard")

    def add(self, record: Record, headers: Sequence[tuple[str, str]]) -> None:
        from opentelemetry.trace import SpanKind, StatusCode
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        # Not tracestate, which is free text of the caller's.
        carrier = {name.lower(): value for name, value in headers if name.lower() == "traceparent"}
        start = int(timestamp(record) * 1e9)
        is_chat, attributes = bool(record["link"]), _attributes(record)
        if is_chat:
            attributes |= _gen_ai_attributes(record) | self._server
        span = self._tracer.start_span(
            f"chat {record['model'] or ''}".strip() if is_chat else "relay",
            TraceContextTextMapPropagator().extract(carrier),
            # The conventions describe a call to a model from the caller's side.
            SpanKind.CLIENT if is_chat else SpanKind.SERVER,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=start,
        )
        for finding in record["findings"]:
            facts = finding["rule"], finding["severity"], finding["path"]
            names = ("turnguard.rule", "turnguard.severity", "turnguard.path")
            span.add_event("turnguard.finding", dict(zip(names, facts, strict=True)), start)
        if record["outcome"] != "answered":
            span.set_status(StatusCode.ERROR, record["outcome"])
        span.end(start + int(record["timings"]["total_ms"] * 1e6))

    def close(self, timeout: float) -> None:
        # The exporter retries a dead collector for longer than a stop should take.
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(timeout)


def _otlp_exporter() -> str:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
    protocol = protocol or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    return "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"


def _attributes(record: Record) -> Attributes:
    outcome = record["outcome"]
    error = str(record["status"]) if outcome == "refused" else outcome
    return {
        "http.request.method": record["method"],
        "http.response.status_code": record["status"],
        "url.path": record["path"].partition("?")[0],
        "error.type": None if outcome == "answered" else error,
        "turnguard.exchange": record["id"],
        "turnguard.action": record["action"],
        "turnguard.outcome": outcome,
        "turnguard.verdict": record["verdict"],
        "turnguard.tag": record["tag"],
        "turnguard.release": record["release"],
    }


def _gen_ai_attributes(record: Record) -> Attributes:
    stop_reason = record["stop_reason"]
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(record["path"]),
        "gen_ai.request.model": record["model"],
        "gen_ai.conversation.id": record["conversation"],
        "gen_ai.response.finish_reasons": (stop_reason,) if stop_reason else None,
    }
    if record["usage"]:
        # Unlike the API's `input_tokens`, the conventions' count includes the cached tokens.
        tokens = Tokens.of(record["usage"])
        attributes |= {
            "gen_ai.usage.input_tokens": tokens.input_tokens,
            "gen_ai.usage.output_tokens": tokens.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": tokens.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write_tokens,
        }
    return attributes


def _provider(target: str) -> str:
    path = target.partition("?")[0]
    if bedrock.route(path):
        return "aws.bedrock"
    return "gcp.vertex_ai" if vertex.route(path) else "anthropic"
