"""The retrieval node's choice of a knowledge base, and its metadata filters."""

import json

import pytest

from chatloom.runtime.host import Host
from tests.apps import load, model, retrieval
from tests.chat import chatting, documents


async def found(folder, query, reply="", **settings):
    """The titles that a search of two bases returns, and the requests that it sent to the model."""
    datasets = {}
    for base, names in {"manuals": ("kettle", "toaster"), "policies": ("returns",)}.items():
        (folder / base).mkdir()
        for name in names:
            (folder / base / f"{name}.md").write_text(f"The warranty for {name} lasts a year.")
        datasets[base] = str(folder / base)
    node = retrieval(dataset_ids=list(datasets), **settings)
    async with chatting(load(folder, {"find": node}, config={"datasets": datasets}), reply) as chat:
        result = await chat.ask(query)
    return sorted(hit["title"] for hit in result.nodes[1].outputs["result"]), chat.model.requests


ALL = ["kettle.md", "returns.md", "toaster.md"]


@pytest.mark.parametrize(
    ("reply", "titles"),
    [('{"number": 2}', ["returns.md"]), ('{"number": 1}', ["kettle.md", "toaster.md"]), ("No idea.", ALL)],
)
async def test_a_model_picks_the_base_or_else_all_are_searched(tmp_path, reply, titles):
    single = {"retrieval_mode": "single", "single_retrieval_config": {"model": model()}}
    hits, (request,) = await found(tmp_path, "warranty", reply, **single)
    assert hits == titles
    assert "2. policies" in request.messages[0].text


async def test_a_manual_filter_takes_its_value_from_a_variable(tmp_path):
    condition = {"name": "document_name", "comparison_operator": "contains", "value": "{{#sys.user_id#}}"}
    manual = {"metadata_filtering_mode": "manual"}
    for folder, operator, titles in (("a", "contains", []), ("b", "not contains", ALL)):
        (tmp_path / folder).mkdir()
        filtering = {"conditions": [condition | {"comparison_operator": operator}]}
        hits, _ = await found(
            tmp_path / folder, "warranty", **manual, metadata_filtering_conditions=filtering
        )
        assert hits == titles


@pytest.mark.parametrize(
    ("name", "operator", "count"), [("brand", "is", 1), ("invented", "is", 2), ("brand", "resembles", 2)]
)
async def test_a_models_filter_applies_only_if_it_is_valid(tmp_path, name, operator, count):
    async with Host(tmp_path / "store.db") as host:
        library = host.shared.library
        await library.add("shop", [documents(tmp_path, kettle="The kettle has a warranty.")])
        await library.documents.create(
            "shop", "toaster", "So has the toaster: a warranty.", metadata={"brand": "A"}
        )
    reply = json.dumps({"conditions": [{"name": name, "comparison_operator": operator, "value": "A"}]})
    app = load(
        tmp_path, {"find": retrieval(metadata_filtering_mode="automatic", metadata_model_config=model())}
    )
    async with chatting(app, reply, database=tmp_path / "store.db", knowledge="shop") as chat:
        result = await chat.ask("warranty")
    assert 'Names: ["brand"]' in chat.prompt
    assert len(result.nodes[1].outputs["result"]) == count
