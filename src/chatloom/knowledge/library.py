"""The knowledge bases of one database, shared by every app."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from chatloom.background import BackgroundTasks
from chatloom.errors import ChatloomError, InputError, ModelError, NotFoundError
from chatloom.knowledge.indexing import files, index, terms
from chatloom.knowledge.indexing.embedding import Embedders, Embedding, OnProgress
from chatloom.knowledge.indexing.folders import FolderMirror
from chatloom.knowledge.indexing.index import SearchedBase
from chatloom.knowledge.indexing.updates import Update
from chatloom.knowledge.records import Base, Hits, RetrievalOptions, UpdateReport
from chatloom.knowledge.search.local import DEFAULT_WEIGHTS, Search, find_bases, metadata_names
from chatloom.knowledge.search.ranking import apply_threshold, hits_wanted
from chatloom.knowledge.search.remote import DifySource
from chatloom.knowledge.search.vectors import QueryEmbedding, VectorSearch
from chatloom.knowledge.settings import Chunking, DifyDataset, RetrievalSettings
from chatloom.knowledge.storage.bases import Bases
from chatloom.knowledge.storage.documents import Documents
from chatloom.knowledge.storage.fields import MetadataFields
from chatloom.knowledge.storage.segments import Segments
from chatloom.knowledge.storage.tags import Tags
from chatloom.outbound import Outbound
from chatloom.store.database.connection import Database
from chatloom.values import clean_text

MAX_QUERY = 4000
"""Characters of a query that are searched for."""
_ALL = 1_000_000

_log = logging.getLogger(__name__)


class Library:
    """`bases`, `documents`, `segments`, `fields` and `tags` hold the operations of Dify's dataset API.

    `embedders` gives the model for a spec. A base remembers the spec that made its vectors.
    """

    def __init__(self, database: Database, embedders: Embedders | None = None) -> None:
        self._database = database
        self._embedding = Embedding(database, embedders)
        self._vectors = VectorSearch()
        self._mirrors: dict[Path, FolderMirror] = {}
        self._renewing = asyncio.Lock()
        self._tasks = BackgroundTasks()
        self.bases = Bases(database)
        self.fields = MetadataFields(database)
        self.tags = Tags(database)
        self.documents = Documents(database, self._embed_soon)
        self.segments = Segments(database, self._embed_soon)

    async def add(
        self,
        name: str,
        paths: Iterable[Path],
        chunking: Chunking | None = None,
        progress: OnProgress | None = None,
        *,
        embedder: str | None = None,
        description: str | None = None,
        metadata: dict[str, Any] | None = None,
        reread: bool = False,
    ) -> UpdateReport:
        """Add files and folders, making the base if need be. A file that has left its folder is removed.

        An option that is None keeps its last value. `reread` reads even the files that have not changed.
        """
        listing = await asyncio.to_thread(files.scan, paths)
        if listing.unreadable and not listing.files:
            raise InputError(" ".join(listing.unreadable.values()))
        base = await self._open(name, chunking, embedder, description)
        report = await self._apply(base, chunking, metadata, progress, listing, lambda _: reread)
        await self._embedding.finish(base.id, progress)
        return report

    async def pull(
        self,
        name: str,
        dataset: DifyDataset,
        outbound: Outbound,
        progress: OnProgress | None = None,
        *,
        embedder: str | None = None,
    ) -> UpdateReport:
        """Copy a Dify dataset's segments as they are. Pulling again updates the copy."""
        source = DifySource(dataset, "", outbound)
        _, description = await source.describe()
        base = await self._open(name, None, embedder, description or None, source.id)
        change = await Update.begin(self._database, base)
        await change.pull(source, progress)
        await self._embedding.finish(base.id, progress)
        return change.report

    async def folder(
        self, path: Path, settings: RetrievalSettings | None = None, progress: OnProgress | None = None
    ) -> str:
        """The name of the base that mirrors a folder, brought up to date. Cheap enough for every search."""
        mirror = self._mirrors.get(path) or self._mirrors.setdefault(path, FolderMirror(path))
        if mirror.is_due:
            await mirror.refresh(
                partial(self._sync_folder, mirror.name, settings or RetrievalSettings(), progress)
            )
        return mirror.name

    def title(self, name: str) -> str:
        """A base's display name. A base that mirrors a folder takes the folder's name."""
        return next((m.title for m in self._mirrors.values() if m.name == name), "") or name

    async def remove(self, name: str, paths: Sequence[Path] = ()) -> UpdateReport:
        """Remove a base, or only the documents that came from these files and folders or have these names."""
        base = await self.bases.get(name)
        change = await Update.begin(self._database, base)
        if paths:
            await change.remove(dict.fromkeys(source for path in paths for source in change.sources_at(path)))
            return change.report
        await self.bases.delete(base.id)
        self._vectors.forget(base.id)
        return UpdateReport(removed=[row.name for row in change.known.values()])

    async def search(self, name: str, query: str, options: RetrievalOptions | None = None) -> Hits:
        """One base, by id or name, without reranking. `Retriever` does the rest."""
        options = options or RetrievalOptions()
        hits = await self.gather(
            [clean_text(name)], lambda found: [_required(found, clean_text(name))], query, options
        )
        return apply_threshold(hits, options.threshold)

    async def gather(
        self,
        names: Sequence[str],
        choose: Callable[[dict[str, SearchedBase]], Iterable[SearchedBase]],
        query: str,
        options: RetrievalOptions,
    ) -> Hits:
        """Search the bases that `choose` picks from those of `names` that exist. No threshold is applied."""
        query = clean_text(query[:MAX_QUERY])
        weights = options.weights or DEFAULT_WEIGHTS
        search = Search(
            terms.Query.parse(query), hits_wanted(options, False), options.filter, weights, self._vectors
        )

        def find(connection: Connection) -> list[SearchedBase]:
            return list({base.id: base for base in choose(find_bases(connection, names))}.values())

        def by_keyword(connection: Connection) -> tuple[list[SearchedBase], Hits | None]:
            chosen = find(connection)
            by_meaning = weights.vector > 0 and query.strip() and any(base.probe for base in chosen)
            return chosen, None if by_meaning else search.run(connection, chosen, {})

        chosen, hits = await self._database.read(by_keyword)
        if stale := [base.id for base in chosen if base.terms_version != terms.VERSION]:
            for base_id in stale:
                await self._renew_terms(base_id)
            return await self.gather(names, choose, query, options)
        if hits is not None:
            return hits
        embeddings: dict[str, QueryEmbedding] = {}
        notes = []
        for base in filter(lambda base: base.probe, chosen):
            try:
                embeddings[base.id] = await self._embedding.embed_query(base, query)
            except ChatloomError as error:
                notes.append(f'"{base.name}" was searched by keyword alone: {error}')

        def by_both(connection: Connection) -> Hits:
            now = find(connection)  # a base may have changed its model while the query was embedded
            probes = {base.id: base.probe for base in now}
            same = [base.id for base in chosen if base.id in embeddings and probes.get(base.id) == base.probe]
            return search.run(connection, now, {base_id: embeddings[base_id] for base_id in same})

        hits = await self._database.read(by_both)
        return Hits(hits, [*notes, *hits.notes])

    async def lookup(self, names: Sequence[str]) -> dict[str, SearchedBase]:
        return await self._database.read(lambda connection: find_bases(connection, names))

    async def metadata_names(self, chosen: Sequence[SearchedBase]) -> Sequence[str]:
        return await self._database.read(lambda connection: metadata_names(connection, chosen))

    async def missing(self, segment_ids: Collection[str]) -> set[str]:
        """The hits' `segment_id`s that were deleted, disabled or changed. A remote source's never are."""
        return await self.segments.missing(segment_ids)

    async def finish_pending(self) -> None:
        """Embed what a stopped or dead process left. With nothing to do, this is one read."""
        for base_id in await self._embedding.waiting():
            await self._embed_if_free(base_id)

    async def close(self) -> None:
        """Stop embedding in the background. The database is the caller's to close."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _open(
        self,
        name: str,
        chunking: Chunking | None,
        embedder: str | None,
        description: str | None,
        wanted_id: str = "",
    ) -> Base:
        base = await self.bases.create(name, exist_ok=True, wanted_id=wanted_id)
        if spec := embedder or base.embedder:
            await self._embedding.adopt(base.id, spec)
        return await self.bases.update(base.id, description=description, chunking=chunking)

    async def _sync_folder(
        self,
        name: str,
        settings: RetrievalSettings,
        progress: OnProgress | None,
        listing: files.Listing,
        before: files.Listing | None,
    ) -> None:
        if before and not await self.lookup([name]):
            before = None  # someone removed the base
        if listing == before:
            return
        base = await self.bases.create(name, exist_ok=True)
        chunking = settings.chunking or Chunking()
        report = await self._apply(base, chunking, None, progress, listing, files.is_outdated, before)
        for message in [*report.failed, *report.warnings]:
            _log.warning("%s", message)
        if before:
            self._embed_soon(base.id)
        elif settings.embedder:
            try:
                await self._embedding.adopt(base.id, settings.embedder)
                await self._embedding.finish(base.id, progress)
            except ModelError as error:
                _log.warning("Documents still wait for their vectors: %s", error)

    async def _apply(
        self,
        base: Base,
        chunking: Chunking | None,
        metadata: dict[str, Any] | None,
        progress: OnProgress | None,
        listing: files.Listing,
        reread: Callable[[str], bool],
        before: files.Listing | None = None,
    ) -> UpdateReport:
        change = await Update.begin(self._database, base)
        change.report.skipped += listing.skipped
        change.report.failed += listing.unreadable.values()
        touched = [
            file for source, file in listing.files.items() if not before or before.files.get(source) != file
        ]
        await change.add_files(touched, chunking, metadata, progress, reread)
        await change.remove(await asyncio.to_thread(listing.gone, change.known))
        return change.report

    async def _renew_terms(self, base_id: str) -> None:
        """In short transactions, so that other writers get their turns."""
        async with self._renewing:
            after: int | None = 0
            while after is not None:
                after = await self._database.write(partial(index.renew_terms, base_id, after))

    def _embed_soon(self, base_id: str) -> None:
        self._tasks.start(self._embed_if_free(base_id))

    async def _embed_if_free(self, base_id: str) -> None:
        try:
            while await self._embedding.claim(base_id):
                await self._embedding.finish(base_id)
        except NotFoundError:
            pass  # the base was deleted meanwhile
        except ChatloomError as error:
            _log.warning("Documents still wait for their vectors: %s", error)

    async def list(self) -> Sequence[Base]:
        return sorted((await self.bases.page(limit=_ALL)).items, key=lambda base: base.name)


def _required(found: dict[str, SearchedBase], name: str) -> SearchedBase:
    if name not in found:
        raise index.no_such_base(name)
    return found[name]
