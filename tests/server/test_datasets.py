import asyncio
import json
from io import BytesIO
from random import Random
from uuid import uuid4
from zipfile import ZipFile

import docx
import pytest
import requests

from chatloom.errors import NotFoundError
from chatloom.knowledge.storage.original_parts import find_original, original_parts
from chatloom.store.database.connection import Database
from tests import apps
from tests.server.serving import eventually, ok, refusal
from tests.server.shop import plain, prompt_sent, support

RULE = {"mode": "custom", "rules": {"segmentation": {"separator": "###", "max_tokens": 100}}}


@pytest.fixture
def api(client):
    return client("dataset")


@pytest.fixture
def base(api):
    return f"/datasets/{api.post('/datasets', name=str(uuid4()))['id']}"


def found(api, base, query, **settings):
    records = api.post(f"{base}/retrieve", query=query, retrieval_model=settings or None)["records"]
    return [record["segment"]["content"] for record in records]


def test_a_base_is_made_changed_listed_and_deleted(api, base):
    name = f"产品 {uuid4()}"
    changed = ok(api.request("PATCH", base, name=name, permission="all_team_members"))
    assert api.get("/datasets", keyword=name)["data"] == [changed] == [api.get(base)]
    assert refusal(api.request("POST", "/datasets", name=name)) == (409, "dataset_name_duplicate")
    assert api.request("DELETE", base).status_code == 204
    assert refusal(api.request("GET", base)) == (404, "not_found")


def test_an_uploaded_document_is_downloaded_as_it_came_until_it_is_deleted(api, base):
    data = "名称,价格\r\n水壶,280\r\n".encode("gb18030")
    made = ok(api.raw("POST", f"{base}/document/create-by-file", files={"file": ("价目.csv", data)}))
    text = api.post(f"{base}/document/create-by-text", name="faq", text="Old.")["document"]["id"]
    api.post(f"{base}/documents/{text}/update-by-text", text="New.")
    path = f"{base}/documents/{made['document']['id']}"
    url = api.get(f"{path}/download")["url"]
    assert requests.get(url).content == data
    assert requests.get(f"{url}0").status_code == 404
    zipped = api.request(
        "POST", f"{base}/documents/download-zip", document_ids=[made["document"]["id"], text]
    )
    with ZipFile(BytesIO(zipped.content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            "价目.csv": data,
            "faq.txt": b"New.",
        }
    api.request("DELETE", path)
    assert requests.get(url).status_code == 404


def test_a_large_document_is_downloaded_in_parts_and_never_as_a_mix_of_two_versions(serve, tmp_path):
    apps.write(tmp_path, plain())
    server = serve(tmp_path)
    api, data, document = server.client("dataset"), BytesIO(), docx.Document()
    document.add_paragraph("A kettle.")
    document.save(data)
    with ZipFile(data, "a") as package:  # a large file with little text, so that indexing is quick
        package.writestr("padding.bin", Random(0).randbytes(9_000_000))
    base = f"/datasets/{api.post('/datasets', name='large')['id']}"
    made = ok(api.raw("POST", f"{base}/document/create-by-file", files={"file": ("a.docx", data.getvalue())}))
    path = f"{base}/documents/{made['document']['id']}"
    url = api.get(f"{path}/download")["url"]
    assert requests.get(url).content == data.getvalue()
    zipped = api.request("POST", f"{base}/documents/download-zip", document_ids=[made["document"]["id"]])
    with ZipFile(BytesIO(zipped.content)) as archive:
        assert archive.read("a.docx") == data.getvalue()

    async def read_across_a_replacement():
        database = Database(server.database)
        try:
            original = await database.read(lambda c: find_original(c, made["document"]["id"]))
            parts = original_parts(database, original)
            assert len(await anext(parts)) < original.size
            ok(api.raw("PATCH", path, files={"file": ("a.docx", data.getvalue())}))
            await anext(parts)
        finally:
            await database.close()

    with pytest.raises(NotFoundError, match="replaced or deleted"):
        asyncio.run(read_across_a_replacement())


def test_a_text_is_cut_by_its_rule_searched_replaced_and_deleted(api, base):
    made = api.post(
        f"{base}/document/create-by-text",
        name="faq",
        text="退货期限是七天。###Kettles boil.",
        process_rule=RULE,
    )
    status = api.get(f"{base}/documents/{made['batch']}/indexing-status")["data"][0]
    assert (status["indexing_status"], status["total_segments"]) == ("completed", 2)
    assert found(api, base, "退货期限") == ["退货期限是七天。"]
    again = api.post(f"{base}/document/create_by_text", name="faq", text="退货期限是十天。")
    assert again["document"]["id"] == made["document"]["id"] and found(api, base, "退货期限") == [
        "退货期限是十天。"
    ]
    document = f"{base}/documents/{made['document']['id']}"
    api.post(f"{document}/update-by-text", name="renamed", text="Toasters toast.")
    assert (api.get(document)["name"], found(api, base, "toaster")) == ("renamed", ["Toasters toast."])
    ok(api.request("PATCH", f"{base}/documents/status/disable", document_ids=[made["document"]["id"]]))
    assert found(api, base, "toaster") == [] and api.get(f"{base}/documents", status="disabled")["total"] == 1
    assert api.request("DELETE", document).status_code == 204 and api.get(base)["document_count"] == 0


def test_a_file_takes_its_settings_from_a_form_field(api, base):
    def send(path, name, data, settings):
        return api.raw("POST", f"{base}/{path}", files={"file": (name, data), "data": (None, settings)})

    parent_child = {"process_rule": {"mode": "hierarchical", "rules": RULE["rules"]}}
    made = ok(
        send("document/create-by-file", "a.md", "Kettles boil.\nThey whistle.", json.dumps(parent_child))
    )
    record = api.post(f"{base}/hit-testing", query="whistle")["records"][0]
    assert (record["segment"]["document"]["name"], record["child_chunks"][0]["content"]) == (
        "a.md",
        "They whistle.",
    )
    ok(send(f"documents/{made['document']['id']}/update-by-file", "b.txt", "Toasters toast.", ""))
    assert [document["name"] for document in api.get(f"{base}/documents")["data"]] == ["b.txt"]
    assert refusal(send("document/create-by-file", "a.pdf", "not a PDF", "{}"))[0] == 400
    assert refusal(send("document/create-by-file", "a.md", "Text", "{"))[0] == 400


def test_what_is_left_out_of_a_file_is_named_and_its_metadata_is_kept(api, base):
    def send(page):
        settings = json.dumps({"doc_metadata": {"year": 2025}})
        files = {"file": ("a.html", page), "data": (None, settings)}
        return api.raw("POST", f"{base}/document/create-by-file", files=files)

    made = ok(send("<s>30</s> 60 days"))
    assert made["warnings"] == ["a.html: left out struck-out text."]
    assert [(field["name"], field["value"]) for field in made["document"]["doc_metadata"]] == [("year", 2025)]
    refused = send("<img src=a.png>")
    assert refused.status_code == 400 and "left out pictures" in refused.text
    assert found(api, base, "days") == ["60 days"]


@pytest.mark.parametrize("metadata", [{"team": "sales"}, [{"name": "team", "value": "sales"}]])
def test_a_text_is_made_with_its_metadata(api, base, metadata):
    api.post(f"{base}/document/create-by-text", name="a", text="Kettles boil.", doc_metadata=metadata)
    [record] = api.post(f"{base}/retrieve", query="kettle")["records"]
    assert record["segment"]["document"]["doc_metadata"] == {"team": "sales"}


def test_segments_are_added_changed_and_deleted(api, base):
    document = api.post(f"{base}/document/create-by-text", name="faq", text="First.")["document"]["id"]
    segments = f"{base}/documents/{document}/segments"
    added = api.post(segments, segments=[{"content": "Refunds?", "answer": "In a week."}])["data"][0]
    assert [segment["position"] for segment in api.get(segments)["data"]] == [1, 2]
    api.post(f"{segments}/{added['id']}", segment={"content": "Returns?"})
    assert api.get(f"{segments}/{added['id']}")["data"]["answer"] == "In a week."
    assert (found(api, base, "returns"), found(api, base, "refunds")) == (["Returns?"], [])
    assert api.request("DELETE", f"{segments}/{added['id']}").status_code == 204
    assert api.get(segments)["total"] == 1


def test_metadata_filters_a_search(api, base):
    field = api.post(f"{base}/metadata", name="year", type="number")
    assert api.get(f"{base}/metadata")["doc_metadata"] == [field | {"count": 0}]
    for year in (2023, 2025):
        made = api.post(f"{base}/document/create-by-text", name=str(year), text=f"Kettle prices of {year}.")
        values = [{"document_id": made["document"]["id"], "metadata_list": [field | {"value": year}]}]
        api.post(f"{base}/documents/metadata", operation_data=values)
    recent = {"conditions": [{"name": "year", "comparison_operator": ">=", "value": 2024}]}
    assert found(api, base, "kettle", metadata_filtering_conditions=recent) == ["Kettle prices of 2025."]


def test_a_field_is_renamed_and_deleted_in_every_document(api, base):
    def fields(path):
        return [(field["id"], field["name"]) for field in api.get(path)["doc_metadata"]]

    def set_year():
        values = {"document_id": document, "metadata_list": [{"name": "year", "value": 2025}]}
        api.post(f"{base}/documents/metadata", operation_data=[values | {"partial_update": True}])

    document = api.post(f"{base}/document/create-by-text", name="faq", text="Kettle.")["document"]["id"]
    set_year()
    [(field, _)] = fields(f"{base}/metadata")
    ok(api.request("PATCH", f"{base}/metadata/{field}", name="年份"))
    set_year()
    renamed, (other, _) = fields(f"{base}/documents/{document}")
    assert renamed == (field, "年份") and other != field
    assert refusal(api.request("PATCH", f"{base}/metadata/{other}", name="年份"))[0] == 400
    assert api.request("DELETE", f"{base}/metadata/{field}").status_code == 204
    assert fields(f"{base}/documents/{document}") == fields(f"{base}/metadata") == [(other, "year")]
    assert refusal(api.request("DELETE", f"{base}/metadata/{field}"))[0] == 404

    api.post(f"{base}/metadata/built-in/enable")
    assert api.get(f"{base}/metadata")["built_in_field_enabled"]
    assert {"name": "upload_date", "type": "time"} in api.get(f"{base}/metadata/built-in")["fields"]


def test_tags_group_bases(api, base):
    dataset = api.get(base)["id"]
    used, spare = (api.post("/datasets/tags", name=str(uuid4())) for _ in range(2))
    assert refusal(api.request("POST", "/datasets/tags", name=used["name"]))[0] == 400
    for _ in range(2):
        assert api.request("POST", "/datasets/tags/binding", target_id=dataset, tag_ids=[used["id"]]).ok
    assert refusal(api.request("POST", "/datasets/tags/binding", target_id=dataset, tag_ids=["x"]))[0] == 404
    renamed = ok(api.request("PATCH", "/datasets/tags", tag_id=used["id"], name=f"售后 {uuid4()}"))
    assert renamed["binding_count"] == "1" and renamed in api.get("/datasets/tags")
    assert [tag["name"] for tag in api.get(f"{base}/tags")["data"]] == [renamed["name"]]
    assert api.get("/datasets", tag_ids=[used["id"], spare["id"]])["data"] == [api.get(base)]

    api.request("POST", "/datasets/tags/binding", target_id=dataset, tag_ids=[spare["id"]])
    api.request("POST", "/datasets/tags/unbinding", target_id=dataset, tag_id=used["id"])
    api.request("DELETE", "/datasets/tags", tag_id=spare["id"])
    assert api.get(base)["tags"] == []


def test_children_are_edited_and_keep_their_ids(api, base):
    made = api.post(
        f"{base}/document/create-by-text", name="a", text="Red.\nBlue.", doc_form="hierarchical_model"
    )
    segments = f"{base}/documents/{made['document']['id']}/segments"
    segment = f"{segments}/{api.get(segments)['data'][0]['id']}"
    children = f"{segment}/child_chunks"
    api.post(children, content="Green.")
    red, blue, green = (f"{children}/{child['id']}" for child in api.get(children)["data"])
    assert api.request("DELETE", red).status_code == 204
    assert ok(api.request("PATCH", blue, content="靛蓝"))["data"]["position"] == 2
    assert [len(found(api, base, query)) for query in ("red", "靛蓝", "green")] == [0, 1, 1]
    assert refusal(api.request("PATCH", red, content="Pink."))[0] == 404
    assert [api.request("DELETE", child).status_code for child in (blue, green)] == [204, 204]
    assert api.get(children)["total"] == 0 and found(api, base, "red") == ["Red.\nBlue."]
    api.post(segment, segment={"regenerate_child_chunks": True})
    assert [child["content"] for child in api.get(children, keyword="blue")["data"]] == ["Blue."]


def test_later_requests_inherit_what_earlier_ones_set(api, base):
    create = f"{base}/document/create-by-text"
    api.post(create, name="a", text="Toaster", process_rule=RULE, retrieval_model={"top_k": 2})
    later = api.post(create, name="b", text="One kettle###Two kettles###Three kettles")["document"]
    assert later["segment_count"] == 3 and len(found(api, base, "kettle")) == 2
    document = f"{base}/documents/{later['id']}"
    assert api.post(f"{document}/update-by-text", name="c", text="")["document"]["segment_count"] == 3
    assert (
        ok(api.raw("PATCH", document, files={"file": ("d.txt", "A###B")}))["document"]["segment_count"] == 2
    )
    assert [api.get(f"{base}/documents", status=s)["total"] for s in ("completed", "queuing")] == [2, 0]


def test_an_app_answers_from_a_synced_base_which_has_the_configs_vectors(serve, mock_model, tmp_path):
    (tmp_path / "chatloom.toml").write_text(
        'knowledge = "catalogue"\nbudget = 600\n[retrieval]\nembedder = "openai:small"'
    )
    server = serve(apps.write(tmp_path, support()))
    api, chat = server.client("dataset"), server.client("app")
    assert api.post("/datasets", name="catalogue")["embedding_model"] == "small"
    [provider] = api.get("/workspaces/current/models/model-types/text-embedding")["data"]
    assert (provider["provider"], provider["models"][0]["model"]) == ("openai", "small")
    made = api.post(
        "/datasets/catalogue/document/create-by-text", name="kettle", text="The kettle weighs 1.2 kg."
    )
    document = f"/datasets/catalogue/documents/{made['document']['id']}"
    eventually(lambda: api.get(document)["indexing_status"] == "completed")
    assert found(api, "/datasets/catalogue", "kettle", search_method="semantic_search") == [
        "The kettle weighs 1.2 kg."
    ]
    assert mock_model.requests[-1].json["input"] == ["kettle"]
    conversation = chat.chat("How heavy is the kettle?")["conversation_id"]
    assert "1.2 kg" in prompt_sent(mock_model)
    api.request("DELETE", document)
    chat.chat("How heavy is the kettle, again?", conversation)
    assert "1.2 kg" not in prompt_sent(mock_model)
