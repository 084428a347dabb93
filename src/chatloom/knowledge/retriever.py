"""One app's view of knowledge: its dataset ids, bound to local bases and remote sources."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from chatloom.errors import SetupError
from chatloom.knowledge.indexing.embedding import OnProgress
from chatloom.knowledge.indexing.folders import no_such_folder
from chatloom.knowledge.indexing.index import SearchedBase
from chatloom.knowledge.library import Library
from chatloom.knowledge.records import Hits, RetrievalOptions, is_uuid
from chatloom.knowledge.search.ranking import apply_threshold, best_first, hits_wanted, rerank
from chatloom.knowledge.search.remote import DifySource, ExternalSource
from chatloom.knowledge.settings import DifyDataset, ExternalService, KnowledgeSettings
from chatloom.offload import Pacer
from chatloom.outbound import Outbound
from chatloom.settings import expand
from chatloom.values import dumps

if TYPE_CHECKING:
    from chatloom.models.registry import Models


@dataclass(frozen=True, slots=True)
class BoundDataset:
    id: str
    """The id in the export, to pass to `retrieve`."""
    name: str
    description: str


class Retriever:
    """Throughout, `default` is a node's own base for unbound ids, in place of the `knowledge` setting."""

    def __init__(
        self, library: Library, settings: KnowledgeSettings, outbound: Outbound, models: "Models"
    ) -> None:
        self._library = library
        self._settings = settings
        self._models = models
        self._pacer = Pacer()
        self._remote: dict[str, DifySource | ExternalSource] = {}
        for dataset_id, binding in settings.datasets.items():
            if isinstance(binding, DifyDataset):
                self._remote[dataset_id] = DifySource(binding, dataset_id, outbound)
            elif isinstance(binding, ExternalService):
                self._remote[dataset_id] = ExternalSource(binding, dataset_id, outbound)

    async def retrieve(
        self,
        dataset_ids: Sequence[str],
        query: str,
        options: RetrievalOptions,
        default: str | Path | None = None,
    ) -> Hits:
        """Best first, with `notes` for the trace. A node with no ids searches the default base."""
        retrieval = self._settings.retrieval
        reranker = retrieval.reranker if options.rerank else None
        wide = replace(options, top_k=hits_wanted(options, bool(reranker)))
        local = await self._local_names(dataset_ids, default)
        hits = Hits()
        if local:
            names = [name for choices in local.values() for name in choices]
            hits = await self._library.gather(names, partial(_choose, local), query, wide)
            hits[:] = (replace(hit, dataset_name=self._library.title(hit.dataset_name)) for hit in hits)
        remote = [self._remote[key] for key in dict.fromkeys(dataset_ids) if key in self._remote]
        if remote and query.strip():
            replies = await asyncio.gather(*(source.retrieve(query, wide) for source in remote))
            hits = Hits(best_first([*hits, *(hit for reply in replies for hit in reply)]), hits.notes)
        if reranker:
            hits = await rerank(hits, query, self._models.reranker(reranker))
        elif options.rerank:
            hits.notes.append(
                "The results were not reranked: set `reranker` under [retrieval] in chatloom.toml."
            )
        del hits[options.top_k :]
        await self._pacer.wait()  # searches end in batches, and fitting a prompt comes next
        if retrieval.threshold is not None:
            return apply_threshold(hits, retrieval.threshold, is_ours=True)
        return apply_threshold(hits, options.threshold)

    async def describe(
        self, dataset_ids: Sequence[str], default: str | Path | None = None
    ) -> list[BoundDataset]:
        """For a model to choose from. Ids that are bound to the same base appear once."""
        by_base: dict[str, BoundDataset] = {}
        for dataset_id, base in (await self._local_bases(dataset_ids, default)).items():
            title = self._library.title(base.name)
            by_base.setdefault(base.id, BoundDataset(dataset_id, title, base.description))
        remote = [key for key in dict.fromkeys(dataset_ids) if key in self._remote]
        return [
            *by_base.values(),
            *[BoundDataset(key, *await self._remote[key].describe()) for key in remote],
        ]

    async def metadata_names(
        self, dataset_ids: Sequence[str], default: str | Path | None = None
    ) -> list[str]:
        """The fields that the local bases' documents have, for a model to filter by."""
        bases = await self._local_bases(dataset_ids, default)
        return list(await self._library.metadata_names(list(bases.values())))

    async def prepare(self, progress: OnProgress | None = None) -> None:
        """Index the folders that the settings name, so that the first turn need not wait for it."""
        for binding in dict.fromkeys([self._settings.knowledge, *self._settings.datasets.values()]):
            if isinstance(binding, Path):
                await self._library.folder(binding, self._settings.retrieval, progress)

    def setup_step(self, dataset_id: str, default: str | Path | None = None) -> str | None:
        """What the operator must still supply, as far as the config tells. The database is not opened."""
        binding = self._settings.datasets.get(dataset_id) or default or self._settings.knowledge
        if isinstance(binding, DifyDataset | ExternalService):
            try:
                expand(binding.key)
                expand(binding.dify if isinstance(binding, DifyDataset) else binding.external)
            except SetupError as error:
                return str(error)
        if isinstance(binding, Path) and not binding.is_dir():
            return no_such_folder(binding)
        return None if binding else _unbound(dataset_id)

    async def _local_bases(
        self, dataset_ids: Sequence[str], default: str | Path | None
    ) -> dict[str, SearchedBase]:
        local = await self._local_names(dataset_ids, default)
        found = await self._library.lookup([name for choices in local.values() for name in choices])
        return dict(zip(local, _choose(local, found), strict=True))

    async def _local_names(
        self, dataset_ids: Sequence[str], default: str | Path | None
    ) -> dict[str, list[str]]:
        """For each id that is not remote, the bases that it may mean, in order of preference."""
        default = default or self._settings.knowledge
        names = {}
        for dataset_id in dataset_ids or [""] * bool(default):
            bound = self._settings.datasets.get(dataset_id)
            if isinstance(bound, DifyDataset | ExternalService):
                continue
            names[dataset_id] = [dataset_id] if not bound and is_uuid(dataset_id) else []
            if isinstance(base := bound or default, Path):
                names[dataset_id].append(await self._library.folder(base, self._settings.retrieval))
            elif base:
                names[dataset_id].append(base)
        return names


def _choose(local: dict[str, list[str]], found: dict[str, SearchedBase]) -> list[SearchedBase]:
    chosen = []
    for dataset_id, names in local.items():
        base = next((found[name] for name in names if name in found), None)
        if base is None and names in ([], [dataset_id]):
            raise SetupError(_unbound(dataset_id))
        if base is None:
            raise SetupError(
                f'There is no knowledge base or folder "{names[-1]}". '
                f"Make the base with `chatloom knowledge add {names[-1]} PATH`."
            )
        chosen.append(base)
    return chosen


def _unbound(dataset_id: str) -> str:
    return (
        f"The dataset {dataset_id} is not bound to a knowledge base. Run with --knowledge NAME_OR_FOLDER, "
        f'or add under [datasets] in chatloom.toml: {dumps(dataset_id)} = "NAME_OR_FOLDER"'
    )
