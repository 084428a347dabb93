import re
import tomllib
from uuid import uuid4

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import ValidationError

from chatloom.errors import ModelError, NodeError, SetupError
from chatloom.knowledge.records import RetrievalOptions, new_segment_id
from chatloom.knowledge.retriever import Retriever
from chatloom.knowledge.search.filters import MetadataFilter
from chatloom.knowledge.settings import DifyDataset, KnowledgeSettings
from chatloom.outbound import NetworkSettings, Outbound

USUAL = RetrievalOptions()


@pytest.fixture
async def outbound():
    client = Outbound(NetworkSettings())
    yield client
    await client.close()


@pytest.fixture
async def retriever(memory_library, outbound, models, tmp_path):
    await memory_library.bases.create("shop", description="Products")
    await memory_library.documents.create("shop", "long", "This steel kettle is a steel kettle with a lid.")
    await memory_library.documents.create("shop", "short", "A kettle.")

    def configured(config):
        settings = KnowledgeSettings.model_validate(tomllib.loads(config), context={"folder": tmp_path})
        return Retriever(memory_library, settings, outbound, models)

    return configured


@pytest.fixture
async def remote():
    """A server on loopback that answers each path with its entry in `replies`, and keeps what it was sent."""

    async def answer(request):
        if request.headers.get("Authorization") != "Bearer secret":
            return web.json_response({"error_msg": f"Bad {request.headers.get('Authorization')}"}, status=403)
        server.bodies.append(await request.json() if request.can_read_body else None)
        reply = server.replies[request.path]
        if isinstance(reply, tuple):
            return web.json_response({"message": reply[1]}, status=reply[0])
        if isinstance(reply, list):
            page = int(request.query["page"])
            reply = {"data": reply[page - 1 : page], "has_more": page < len(reply)}
        return web.json_response(reply)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(application) as server:
        server.replies, server.bodies, server.url = {}, [], str(server.make_url("/v1"))
        yield server


async def test_an_unbound_id_shows_a_line_that_binds_it(retriever):
    opaque = "etmCMk/bkUC+goy=="
    with pytest.raises(SetupError) as error:
        await retriever("").retrieve([opaque], "kettle", USUAL)
    assert retriever("").setup_step(opaque) == str(error.value)
    line = re.search(r'"[^"]+" = "NAME_OR_FOLDER"', str(error.value))[0].replace("NAME_OR_FOLDER", "shop")
    bound = retriever(f"[datasets]\n{line}")
    assert bound.setup_step(opaque) is None
    assert len(await bound.retrieve([opaque], "kettle", USUAL)) == 2


async def test_a_binding_then_a_bases_own_id_then_the_default(retriever, memory_library, write):
    write({"manuals/a.md": "A kettle manual."})
    shop = await memory_library.bases.get("shop")
    bound = retriever('knowledge = "manuals"\n[datasets]\nx = "shop"\ny = "absent"')
    for dataset_id, title in {"x": "long", shop.id: "long", "other": "a.md", "shop": "a.md"}.items():
        assert (await bound.retrieve([dataset_id], "steel kettle", USUAL))[0].title == title
    assert len(await bound.retrieve(["x", shop.id, "other"], "kettle", USUAL)) == 3
    assert [(d.id, d.description) for d in await bound.describe(["x", shop.id, "z"])] == [
        ("x", "Products"),
        ("z", ""),
    ]
    with pytest.raises(SetupError, match="chatloom knowledge add absent"):
        await bound.retrieve(["y"], "kettle", USUAL)


async def test_metadata_names(retriever, memory_library):
    await memory_library.documents.create("shop", "dated", "Text", metadata={"year": 2024, "brand": "A"})
    assert await retriever("").metadata_names(["x"], "shop") == ["brand", "year"]


def test_a_binding_of_no_known_kind():
    with pytest.raises(ValidationError, match="a table with `dify` or `external`"):
        KnowledgeSettings(datasets={"x": {"url": "https://example.com"}})


async def test_a_threshold_never_empties_the_results_in_silence(retriever):
    strict = RetrievalOptions(threshold=0.99)
    hits = await retriever("").retrieve(["x"], "steel kettle", strict, "shop")
    assert [hit.title for hit in hits] == ["long"]
    assert "threshold of 0.99" in hits.notes[0]
    poor = await retriever("").retrieve(["x"], "tax law kettle zebra moon", strict, "shop")
    assert poor == [] and "none was kept" in poor.notes[0]
    assert await retriever("retrieval.threshold = 0.99").retrieve(["x"], "steel kettle", USUAL, "shop") == []


async def test_reranking(retriever, models):
    arguments = ["x"], "steel kettle", RetrievalOptions(top_k=1, rerank=True), "shop"
    reranking = retriever('retrieval.reranker = "scripted"')
    assert [hit.title for hit in await reranking.retrieve(*arguments)] == ["short"]
    models.error = ModelError("It is down.")
    for unable in (reranking, retriever("")):
        hits = await unable.retrieve(*arguments)
        assert hits[0].title == "long" and "not reranked" in hits.notes[0]


async def test_an_external_service_beside_a_local_base(retriever, remote, monkeypatch):
    records = [{"content": "From afar", "score": 0.99, "title": None, "metadata": None}, {"title": "Empty"}]
    remote.replies["/v1/retrieval"] = {"records": records}
    bound = retriever(
        f'datasets.x = {{ external = "{remote.url}", key = "${{KB_KEY}}", knowledge_id = "kb" }}'
    )
    assert "KB_KEY" in bound.setup_step("x")

    monkeypatch.setenv("KB_KEY", "secret")
    condition = {"name": "year", "comparison_operator": "empty", "value": None}
    options = RetrievalOptions(top_k=2, filter=MetadataFilter(conditions=[condition]))
    hits = await bound.retrieve(["x", "y"], "steel", options, "shop")
    assert [hit.title for hit in hits] == ["kb", "long"]
    assert remote.bodies == [
        {
            "knowledge_id": "kb",
            "query": "steel",
            "retrieval_setting": {"top_k": 2, "score_threshold": 0.0},
            "metadata_condition": {"logical_operator": "and", "conditions": [condition]},
        }
    ]

    remote.replies["/v1/retrieval"] = {"results": []}
    with pytest.raises(NodeError, match="unexpected reply: records"):
        await bound.retrieve(["x"], "steel", USUAL)
    monkeypatch.setenv("KB_KEY", "mistyped")
    with pytest.raises(NodeError, match=r"403: Bad Bearer \[secret\]\. Check its key"):
        await bound.retrieve(["x"], "steel", USUAL)


async def test_a_dataset_that_stays_on_dify(retriever, remote, memory_library):
    segment = {
        "id": new_segment_id(),
        "content": "Far",
        "answer": None,
        "document": {"id": "d", "name": "a.pdf"},
    }
    remote.replies = {
        "/v1/datasets/x": {"name": "Manuals", "retrieval_model_dict": {"search_method": "hybrid_search"}},
        "/v1/datasets/x/retrieve": {"records": [{"segment": segment, "score": 0.7, "child_chunks": None}]},
    }
    [hit] = await retriever(f'datasets.x = {{ dify = "{remote.url}", key = "secret" }}').retrieve(
        ["x"], "q", USUAL
    )
    assert (hit.content, hit.title, hit.dataset_name, hit.score) == ("Far", "a.pdf", "Manuals", 0.7)
    assert remote.bodies[-1]["retrieval_model"]["search_method"] == "hybrid_search"
    assert await memory_library.missing([hit.segment_id]) == set()


@pytest.fixture
def on_dify(retriever, remote):
    """Searches the dataset `x`, as it is described, which holds a document for each metadata."""

    async def search(described, metadata=(), options=USUAL):
        documents = [{"id": "d", "name": str(n), "doc_metadata": each} for n, each in enumerate(metadata)]
        records = [{"segment": {"id": d["name"], "content": d["name"], "document": d}} for d in documents]
        remote.replies |= {"/v1/datasets/x": described, "/v1/datasets/x/retrieve": {"records": records}}
        bound = retriever(f'datasets.x = {{ dify = "{remote.url}", key = "secret" }}')
        return sorted(hit.title for hit in await bound.retrieve(["x"], "q", options))

    return search


async def test_dify_is_sent_only_settings_that_the_dataset_can_use(on_dify, remote):
    weights = {"weight_type": None, "vector_setting": {"vector_weight": None}}
    settings = {"search_method": "hybrid_search", "weights": weights, "score_threshold": 0}
    for technique, method in {"economy": "keyword_search", "high_quality": "hybrid_search"}.items():
        described = {"name": "A", "indexing_technique": technique, "retrieval_model_dict": settings}
        assert await on_dify(described) == []
        sent = remote.bodies[-1]["retrieval_model"]
        assert sent["search_method"] == method and "weights" not in sent
    assert sent["score_threshold"] == 0


@pytest.mark.parametrize(
    ("name", "operator", "value", "found"),
    [
        ("plan", "is", "gold", ["0"]),
        ("document_name", "is", "1", ["1"]),
        ("upload_date", ">", 0, ["0", "1", "2"]),
    ],
)
async def test_a_filter_holds_on_a_dify_that_ignores_it(on_dify, name, operator, value, found):
    wanted = MetadataFilter(conditions=[{"name": name, "comparison_operator": operator, "value": value}])
    metadata = [{"plan": "gold"}, {"plan": "free"}, None]
    assert await on_dify({"name": "A"}, metadata, RetrievalOptions(filter=wanted)) == found


async def test_an_older_dify_describes_a_dataset_only_in_its_list(on_dify, remote):
    remote.replies["/v1/datasets"] = [{"id": "w", "name": "Other"}, {"id": "x", "name": "A"}]
    assert await on_dify((405, "Not allowed"), [None]) == ["0"]
    remote.replies["/v1/datasets"].pop()
    with pytest.raises(NodeError, match="not among those that its key can see"):
        await on_dify((405, "Not allowed"))


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ((403, "You have reached the request rate limit."), r"rate limit\. Try again in a minute\.$"),
        ((400, "No embedding model."), r"400: No embedding model\.$"),
        ((404, "Not found."), "Check its address and id"),
        ({"name": "A", "provider": "external"}, "with `external` under"),
    ],
)
async def test_a_refusal_from_dify_gets_the_remedy_that_fits(on_dify, described, message):
    with pytest.raises(NodeError, match=message):
        await on_dify(described)


async def test_pulling_copies_segments_and_then_keeps_up(memory_library, remote, outbound):
    faq = {"id": "1", "name": "FAQ", "doc_metadata": [{"name": "year", "value": 2024}]}
    segments = [
        {"id": "a", "content": "Refund?", "answer": "Yes."},
        {"id": "b", "content": "Refund rules", "enabled": False},
    ]
    remote.replies = {
        "/v1/datasets/x": {"name": "Help", "description": "Answers"},
        "/v1/datasets/x/documents": [faq, {"id": "2", "name": "Old"}],
        "/v1/datasets/x/documents/1/segments": segments,
        "/v1/datasets/x/documents/2/segments": [{"id": "c", "content": "Gone soon"}],
    }
    arguments = "copy", DifyDataset(dify=remote.url, key="secret", dataset="x"), outbound
    assert sorted((await memory_library.pull(*arguments)).added) == ["FAQ", "Old"]
    [hit] = await memory_library.search("copy", "refund")
    assert (hit.segment.answer, hit.doc_metadata) == ("Yes.", {"year": 2024})

    remote.replies["/v1/datasets/x/documents"] = [faq]
    report = await memory_library.pull(*arguments)
    assert (report.unchanged, report.removed) == (["FAQ"], ["Old"])

    segments[1]["enabled"] = True
    await memory_library.pull(*arguments)
    assert len(await memory_library.search("copy", "refund")) == 2
    assert await memory_library.missing([hit.segment_id]) == set()


async def test_a_copy_keeps_the_ids_that_scripts_and_exports_hold(
    retriever, memory_library, remote, outbound
):
    dataset, document = str(uuid4()), str(uuid4())
    remote.replies = {
        f"/v1/datasets/{dataset}": {"name": "Help"},
        f"/v1/datasets/{dataset}/documents": [{"id": document, "name": "FAQ"}],
        f"/v1/datasets/{dataset}/documents/{document}/segments": [{"id": "a", "content": "Refunds"}],
    }
    for name in ("copy", "second copy"):
        await memory_library.pull(name, DifyDataset(dify=remote.url, key="secret", dataset=dataset), outbound)
    [hit] = await retriever("").retrieve([dataset], "refund", USUAL)
    assert (hit.dataset_name, hit.document_id) == ("copy", document)
    assert (
        await memory_library.documents.create(dataset, "FAQ", "Synced again", replace=True)
    ).id == document
    assert len(await memory_library.search("second copy", "refund")) == 1
