"""Converts Dify's `retriever_resources` to the evidence of a turn that did not run here."""

from collections.abc import Sequence

from chatloom.app import App
from chatloom.context.internal import Source
from chatloom.conversation import source_to_json
from chatloom.prompts.filling.evidence import passage_of
from chatloom.values import Json


def sources_from_resources(app: App, resources: Sequence[Json]) -> list[Json]:
    """A passage goes to the retrieval nodes that search its dataset. With no dataset, to the first node."""
    nodes = [node for node in app.export.nodes.values() if node.type == "knowledge-retrieval"]
    items: dict[str, list[Json]] = {node.id: [] for node in nodes}
    for resource in resources:
        item = {"content": resource.get("content"), "title": resource.get("document_name")}
        dataset = resource.get("dataset_id")
        searchers = [node for node in nodes if dataset in (node.data.get("dataset_ids") or ())]
        for node in searchers or (nodes[:1] if len(nodes) == 1 or not dataset else []):
            items[node.id].append(item | {"metadata": resource | {"_source": "knowledge"}})
    return [
        source_to_json(Source(f"{node_id}.result", [passage_of(item) for item in found]))
        for node_id, found in items.items()
    ]
