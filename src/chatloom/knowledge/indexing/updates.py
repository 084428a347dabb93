"""Synchronises a base with its documents' sources, writing only what changed."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from chatloom.errors import InputError, NotFoundError
from chatloom.knowledge.indexing import files, index
from chatloom.knowledge.indexing.embedding import OnProgress
from chatloom.knowledge.indexing.index import AnyRow
from chatloom.knowledge.indexing.purge import purge_deleted
from chatloom.knowledge.records import Base, Progress, UpdateReport, digest_of
from chatloom.knowledge.search.remote import DifySource
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage.bases import MAX_NAME
from chatloom.knowledge.storage.documents import ParsedDocument, discard, store
from chatloom.knowledge.storage.tables import documents
from chatloom.settings import expand_home
from chatloom.store.database.connection import Database
from chatloom.values import dumps


class Update:
    def __init__(self, database: Database, base: Base, known: dict[str, AnyRow]) -> None:
        self._database = database
        self._base = base
        self.known = known
        """The documents that the base held at the start, by source, or by id if they were uploaded."""
        self.report = UpdateReport()

    @classmethod
    async def begin(cls, database: Database, base: Base) -> "Update":
        source = func.coalesce(documents.c.source, documents.c.id).label("source")
        columns = documents.c["id", "name", "digest", "chunking", "metadata"]
        query = select(source, *columns).where(documents.c.base_id == base.id)
        rows = await database.read(lambda connection: connection.execute(query).all())
        return cls(database, base, {row.source: row for row in rows})

    async def add_files(
        self,
        found: Collection[files.SourceFile],
        chunking: Chunking | None,
        metadata: dict[str, Any] | None,
        progress: OnProgress | None,
        reread: Callable[[str], bool],
    ) -> None:
        """`reread` picks, by their digests, the documents to read even if their files are unchanged."""
        outdated = 0
        for done, file in enumerate(found):
            if progress:
                progress(Progress("reading", done, len(found)))
            old = self.known.get(file.source)
            name = old.name if old else file.name
            rules = chunking or (Chunking(**old.chunking) if old else self._base.chunking)
            merged = old.metadata | (metadata or {}) if old else metadata
            digest = old.digest if old and merged == old.metadata and not reread(old.digest) else ""
            try:
                parsed, warnings = await asyncio.to_thread(files.read, file, name, rules, merged, digest)
            except InputError as error:
                self.report.failed.append(str(error))
                continue
            self.report.warnings += warnings
            if parsed is None:
                outdated += files.is_outdated(digest)
                self.report.unchanged.append(name)
            elif parsed.drafts or old:
                await self.put(parsed)
            else:
                self.report.skipped.append(name)
        if outdated:
            self.report.warnings.append(
                f"An earlier release read {outdated:,} of these files, and may have misread them. Add "
                "--reread to read them again, which undoes any edits to their segments."
            )
        if progress:
            progress(Progress("reading", len(found), len(found)))

    async def pull(self, source: DifySource, progress: OnProgress | None) -> None:
        prefix = f"dify:{source.id}/"
        listed = {prefix + document.id: document for document in reversed(await source.documents())}
        for done, (key, document) in enumerate(listed.items(), 1):
            name = document.name.strip()[:MAX_NAME] or document.id
            if document.indexing_status != "completed":
                self.report.failed.append(f"{name}: Dify has not indexed it ({document.indexing_status}).")
            else:
                drafts = await source.drafts(document)
                digest = digest_of(name, dumps(document.metadata), dumps([astuple(d) for d in drafts]))
                if key in self.known and self.known[key].digest == digest:
                    self.report.unchanged.append(name)
                else:
                    fields = {
                        "source": key,
                        "wanted_id": document.id,
                        "digest": digest,
                        "form": document.doc_form,
                        "metadata": document.metadata,
                    }
                    await self.put(
                        await asyncio.to_thread(
                            ParsedDocument.of, name, drafts, self._base.chunking, **fields
                        )
                    )
            if progress:
                progress(Progress("reading", done, len(listed)))
        await self.remove([key for key in self.known if key.startswith(prefix) and key not in listed])

    def sources_at(self, path: Path) -> list[str]:
        """The sources of the documents that came from this file or folder, or else that have this name."""
        full = expand_home(path).resolve()
        found = [source for source in self.known if Path(source).is_relative_to(full)]
        found = found or [source for source, row in self.known.items() if row.name == path.as_posix()]
        if not found:
            raise NotFoundError(f'The knowledge base "{self._base.name}" has no document from {path}.')
        return found

    async def put(self, parsed: ParsedDocument) -> None:
        def work(connection: Connection) -> bool:
            base = index.lock_base(connection, self._base.id)
            same_source = (documents.c.base_id == base.id) & (documents.c.source == parsed.source)
            old = connection.execute(select(documents).where(same_source)).first()
            store(connection, base, parsed, old)
            return old is None

        is_new = await self._database.write(work)
        (self.report.added if is_new else self.report.updated).append(parsed.name)

    async def remove(self, sources: Collection[str]) -> None:
        def work(source: str, connection: Connection) -> None:
            discard(connection, index.lock_base(connection, self._base.id), self.known[source].id)

        for source in sources:
            await self._database.write(partial(work, source))
            self.report.removed.append(self.known[source].name)
        if sources:
            await purge_deleted(self._database)
