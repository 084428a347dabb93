"""What `/metrics` shows, in Prometheus's format."""

from collections.abc import Iterator
from copy import copy
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from chatloom.models.base import Usage
from chatloom.runtime.run import Run
from chatloom.server.operations.worker_status import WorkerStatus
from chatloom.store.journal.records import RunRecord
from chatloom.store.queries.bills import total_bill
from chatloom.values import Json

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_CACHE_USES = {"read": "cached_tokens", "written": "cache_write_tokens", "none": "uncached_tokens"}


class Metrics:
    def __init__(self, status: WorkerStatus) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Processes(status))
        # Workers keep their values in files, which one collector sums.
        registry = None if status.has_workers else self.registry
        if status.has_workers:
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
        self._requests = Counter(
            "chatloom_http_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._runs = Counter("chatloom_runs", "Runs ended.", ["app", "status"], registry=registry)
        self._seconds = Histogram(
            "chatloom_run_seconds", "How long runs took.", ["app"], buckets=_SECONDS, registry=registry
        )
        self._tokens = Counter(
            "chatloom_tokens", "Tokens that models reported.", ["app", "kind"], registry=registry
        )
        self._saved = Counter(
            "chatloom_tokens_saved", "Prompt tokens that budgets left out.", ["app"], registry=registry
        )
        self._added = Counter(
            "chatloom_tokens_added", "Prompt tokens that budgets added.", ["app"], registry=registry
        )
        self._prompt_tokens = Counter(
            "chatloom_prompt_tokens",
            "Prompt tokens that providers reported, by their use of the cache.",
            ["app", "cache"],
            registry=registry,
        )
        self._price = Counter(
            "chatloom_price",
            "What prompts and summaries cost.",
            ["app", "currency", "kind"],
            registry=registry,
        )
        self._faithful_price = Counter(
            "chatloom_faithful_price",
            "What Dify's prompts would have cost.",
            ["app", "currency"],
            registry=registry,
        )
        self._saved_price = Gauge(
            "chatloom_saved_price",
            "What budgets have saved, after summaries. Below 0 it is a loss.",
            ["app", "currency"],
            multiprocess_mode="sum",
            registry=registry,
        )

    def count_request(self, method: str, route: str, status: int) -> None:
        self._requests.labels(method, route, status).inc()

    def count_run(self, run: Run) -> None:
        app, result = run.record.app, run.result
        self._runs.labels(app, result.status).inc()
        if result.status == "paused":  # its time and tokens are counted when it ends
            return
        self._seconds.labels(app).observe(result.elapsed)
        changes = [call["tokens"] - call["faithful_tokens"] for node in result.nodes for call in node.calls]
        self._saved.labels(app).inc(sum(-change for change in changes if change < 0))
        self._added.labels(app).inc(sum(change for change in changes if change > 0))
        self._count_spent(app, result.usage, result.bill)

    def count_summary(self, run: RunRecord, usage: Usage) -> None:
        self._count_spent(run.app, usage, total_bill((), [usage.to_json()]))

    def _count_spent(self, app: str, usage: Usage, bill: Json) -> None:
        self._tokens.labels(app, "prompt").inc(usage.prompt_tokens)
        self._tokens.labels(app, "completion").inc(usage.completion_tokens)
        for use, name in _CACHE_USES.items():
            self._prompt_tokens.labels(app, use).inc(bill.get(name, 0))
        for priced in bill.get("prices", ()):
            labels = app, priced["currency"]
            self._price.labels(*labels, "prompt").inc(priced["price"])
            self._price.labels(*labels, "summary").inc(priced["summary_price"])
            self._faithful_price.labels(*labels).inc(priced["faithful_price"])
            self._saved_price.labels(*labels).inc(priced["saved_price"])


class _Processes:
    """Values read at each scrape. With workers, a process's own series have the label `worker`."""

    def __init__(self, status: WorkerStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("chatloom_runs_active", "Runs under way.", self._status.runs_under_way)
        if not self._status.has_workers:
            yield from ProcessCollector(registry=None).collect()
            return
        families: dict[str, Metric] = {}
        for index, pid in enumerate(self._status.pids):
            for metric in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                labelled = [sample._replace(labels={"worker": str(index)}) for sample in metric.samples]
                metric.samples = []
                families.setdefault(metric.name, metric).samples += labelled
        yield from families.values()


class OneApp:
    """A registry without the series of other apps."""

    def __init__(self, registry: CollectorRegistry, app: str) -> None:
        self._registry, self._app = registry, app

    def collect(self) -> Iterator[Metric]:
        for metric in map(copy, self._registry.collect()):
            metric.samples = [s for s in metric.samples if s.labels.get("app", self._app) == self._app]
            yield metric
