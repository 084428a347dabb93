"""The state and services that routes share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from starlette.requests import HTTPConnection

from chatloom.knowledge.library import Library
from chatloom.runtime.host import Host
from chatloom.runtime.relay import EventRelay
from chatloom.server.apps import Apps
from chatloom.server.features.annotation_replies import AnnotationReplies
from chatloom.server.operations.garbage import GarbageCollector
from chatloom.server.operations.metrics import Metrics
from chatloom.server.operations.reloading import Reloader
from chatloom.server.operations.worker_status import WorkerStatus
from chatloom.server.runs.changes import Changes
from chatloom.server.runs.ledgers import Ledgers
from chatloom.server.settings import ServerSettings
from chatloom.store.database.connection import Database
from chatloom.store.features.files import Files
from chatloom.store.journal.sql import SqlJournal


@dataclass(eq=False)
class Server:
    host: Host
    apps: Apps
    settings: ServerSettings
    dev: bool
    worker_status: WorkerStatus = field(default_factory=WorkerStatus)
    garbage: GarbageCollector = field(default_factory=GarbageCollector)
    metrics: Metrics = field(init=False)
    relay: EventRelay = field(init=False)
    annotations: AnnotationReplies = field(init=False)
    ledgers: Ledgers = field(init=False)
    changes: Changes = field(init=False)
    reloader: Reloader = field(init=False)

    def __post_init__(self) -> None:
        self.metrics = Metrics(self.worker_status)
        self.host.on_count = self.worker_status.report_runs
        self.annotations, self.ledgers = AnnotationReplies(self.database), Ledgers(self.database)
        self.changes, self.reloader = Changes(self.database), Reloader(self.apps, self.database)
        self.relay = EventRelay(self.journal.signals, self.host.runs)

    @classmethod
    def create(
        cls,
        host: Host,
        path: Path,
        config_file: Path | None = None,
        *,
        dev: bool = False,
        worker_status: WorkerStatus | None = None,
    ) -> Self:
        apps = Apps(path, config_file, host)
        return cls(host, apps, apps.config().server(ServerSettings), dev, worker_status or WorkerStatus())

    @staticmethod
    def of(request: HTTPConnection) -> "Server":
        server: Server = request.app.state.server
        return server

    def forget(self, conversation_ids: Iterable[str]) -> None:
        """Drop deleted conversations from this process's caches."""
        for conversation_id in conversation_ids:
            self.host.forget(conversation_id)
            self.ledgers.cached.forget(conversation_id)

    @property
    def database(self) -> Database:
        return self.host.shared.database

    @property
    def journal(self) -> SqlJournal:
        assert isinstance(self.host.journal, SqlJournal)
        return self.host.journal

    @property
    def files(self) -> Files:
        return self.host.shared.files

    @property
    def library(self) -> Library:
        return self.host.shared.library
