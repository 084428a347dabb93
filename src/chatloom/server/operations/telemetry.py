"""Runs as OpenTelemetry traces. The `gen_ai.*` names still change, so they are known only here.

Spans are made from a run's record once it has ended, so tracing costs a stream nothing. No text is sent.
"""

import asyncio
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from chatloom.engine.events import NodeRun
from chatloom.errors import missing_extra
from chatloom.runtime.run import Run
from chatloom.settings import expand

if TYPE_CHECKING:
    from opentelemetry.context import Context

traceparent: ContextVar[str] = ContextVar("traceparent", default="")
"""The caller's header. A run's task inherits it from the request's."""


class Telemetry:
    def __init__(self, endpoint: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError as error:
            raise missing_extra("`otlp_endpoint`", "otel") from error
        url = f"{expand(endpoint).rstrip('/').removesuffix('/v1/traces')}/v1/traces"
        self._provider = TracerProvider(resource=Resource.create({"service.name": "chatloom"}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = self._provider.get_tracer("chatloom")

    def record(self, run: Run) -> None:
        from opentelemetry.propagate import extract

        result = run.result
        if result.status == "paused":
            return
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.conversation.id": result.conversation_id or "",
            "chatloom.app": run.record.app,
            "chatloom.run.id": run.id,
        }
        caller = extract({"traceparent": traceparent.get()})
        times = (result.started_at, result.elapsed)
        parents = {
            "": self._span(f"invoke_workflow {run.record.app}", caller, *times, result.status, attributes)
        }
        for node in result.nodes:
            parent = parents[node.rounds[-1][0] if node.rounds else ""]
            parents[node.node_id] = self._span(
                f"{node.node_type} {node.title}",
                parent,
                node.started_at,
                node.elapsed,
                node.status,
                _node_attributes(node),
            )

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    def _span(
        self,
        name: str,
        parent: "Context",
        start: float,
        seconds: float,
        status: str,
        attributes: dict[str, Any],
    ) -> "Context":
        from opentelemetry.trace import StatusCode, set_span_in_context

        attributes = attributes | {"chatloom.status": status}
        span = self._tracer.start_span(name, parent, attributes=attributes, start_time=int(start * 1e9))
        if status in ("failed", "exception"):
            span.set_status(StatusCode.ERROR)
        span.end(int((start + seconds) * 1e9))
        return set_span_in_context(span)


def _node_attributes(node: NodeRun) -> dict[str, Any]:
    attributes: dict[str, Any] = {"chatloom.node.id": node.node_id}
    if node.calls:
        model = node.calls[-1]["model"]
        attributes["gen_ai.operation.name"] = "chat"
        attributes |= {"gen_ai.provider.name": model["provider"], "gen_ai.request.model": model["name"]}
    if node.usage:
        attributes["gen_ai.usage.input_tokens"] = node.usage.prompt_tokens
        attributes["gen_ai.usage.output_tokens"] = node.usage.completion_tokens
    return attributes
