"""`knowledge` and `plugins`."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.cli.shop import KETTLE, last_prompt


def found(chatloom, *arguments):
    return json.loads(chatloom("knowledge", "search", *arguments, "--json").stdout)


def bases(chatloom):
    return {base["name"]: base for base in json.loads(chatloom("knowledge", "list", "--json").stdout)}


def test_a_base_is_filled_used_updated_and_removed(chatloom, shop, folder, provider):
    assert chatloom("knowledge", "add", "商品", "docs").stdout == "商品: 2 added.\n"
    (best,) = found(chatloom, "商品", "Aurora weighs", "-n", 1)
    assert best["title"] == "kettle.md"
    assert best["content"].startswith(KETTLE)
    assert 0 < best["score"] <= 1
    assert KETTLE in chatloom("knowledge", "search", "商品", "Aurora").stdout
    chatloom("run", shop, "Aurora?", "--knowledge", "商品")
    assert KETTLE in last_prompt(provider)

    (folder / "docs" / "kettle.md").write_text("The Aurora is sold out.", encoding="utf-8")
    assert chatloom("knowledge", "add", "商品", "docs").stdout == "商品: 1 updated, 1 unchanged.\n"
    chatloom("knowledge", "remove", "商品", "docs/kettle.md")
    assert found(chatloom, "商品", "Aurora") == []
    assert "no document" in chatloom("knowledge", "remove", "商品", "docs/kettle.md", code=1).stderr
    assert "商品" in chatloom("knowledge", "list").stdout
    chatloom("knowledge", "remove", "商品")
    assert bases(chatloom) == {}
    assert "商品" in chatloom("knowledge", "search", "商品", "Aurora", code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["docs/kettle.md", "docs/toaster.md"], "Name the base first"),
        (["shop", "docs", "--metadata", "brand"], "Write --metadata NAME=VALUE"),
    ],
)
def test_a_mistyped_add_names_its_remedy_and_makes_no_base(chatloom, shop, arguments, remedy):
    assert remedy in chatloom("knowledge", "add", *arguments, code=1).stderr
    assert "no knowledge base yet" in chatloom("knowledge", "list").stderr


def test_a_folder_is_searched_and_cited_by_its_own_name(chatloom, shop, provider):
    assert found(chatloom, "docs", "Aurora")[0]["title"] == "kettle.md"
    run = json.loads(chatloom("run", shop, "Aurora?", "--knowledge", "docs", "--json").stdout)
    assert [citation["dataset_name"] for citation in run["citations"]] == ["docs"]
    chatloom("knowledge", "add", "docs", "docs/toaster.md")
    assert found(chatloom, "docs", "Aurora", "-n", 200) == []
    assert "200" in chatloom("knowledge", "search", "docs", "Aurora", "-n", 201, code=2).stderr


def test_an_unreadable_file_is_reported_and_the_rest_go_in(chatloom, shop, folder):
    (folder / "docs" / "broken.pdf").write_bytes(b"not a PDF")
    (folder / "docs" / "photo.png").write_bytes(b"")
    result = chatloom("knowledge", "add", "goods", "docs", code=1)
    assert "broken.pdf" in result.stderr
    assert "photo.png" in result.stderr
    assert bases(chatloom)["goods"]["document_count"] == 2


def test_flags_choose_the_chunking_the_metadata_and_the_embedder(chatloom, folder, provider):
    (folder / "faq.txt").write_text("red apple\n--\ngreen pear\n--\nblue plum", encoding="utf-8")
    flags = ["--separator", r"\n--\n", "--metadata", "team=fruit", "--embedder", "openai:small"]
    chatloom("knowledge", "add", "faq", "faq.txt", *flags)
    best = found(chatloom, "faq", "pear")[0]
    assert (best["content"], best["metadata"]) == ("green pear", {"team": "fruit"})
    assert ["pear"] in [request.json["input"] for request in provider.requests]
    refusal = chatloom("knowledge", "add", "faq", "faq.txt", "--chunk-size", 50, "--overlap", 40, code=1)
    assert "at most half" in refusal.stderr


class Dify(BaseHTTPRequestHandler):
    def do_GET(self):
        body = {
            "d1": {"id": "d1", "name": "Goods"},
            "documents": {"data": [{"id": "a", "name": "Kettle"}]},
            "segments": {"data": [{"id": "s", "content": KETTLE}]},
        }[self.path.partition("?")[0].rpartition("/")[2]]
        self.send_response(200 if self.headers["Authorization"] == "Bearer dataset-key" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def test_a_dify_dataset_is_pulled(chatloom, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Dify) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        pull = [
            "knowledge",
            "pull",
            "goods",
            "--dify",
            f"http://127.0.0.1:{server.server_port}/v1",
            "--dataset",
            "d1",
        ]
        assert "Check its key" in chatloom(*pull, "--key", "wrong", code=1).stderr
        monkeypatch.setenv("DIFY_DATASET_KEY", "dataset-key")
        assert chatloom(*pull).stdout == "goods: 1 added.\n"
        server.shutdown()
    assert found(chatloom, "goods", "Aurora")[0]["content"] == KETTLE


def test_what_is_not_a_plugin_is_refused(chatloom, folder):
    (folder / "x.difypkg").write_text("not an archive", encoding="utf-8")
    assert "Error: x.difypkg" in chatloom("plugins", "add", "x.difypkg", code=1).stderr
    assert json.loads(chatloom("plugins", "list", "--json").stdout) == []
    assert "Installed: none" in chatloom("plugins", "remove", "x", code=1).stderr


@pytest.mark.skipif(
    not os.environ.get("CHATLOOM_TEST_PLUGINS"),
    reason="installs packages: needs uv, Python 3.12 or newer and CHATLOOM_TEST_PLUGINS=1",
)
def test_a_plugin_is_added_listed_and_removed(chatloom):
    added = chatloom("plugins", "add", Path(__file__).parents[1] / "tools" / "plugin")
    assert "runs its code" in added.stderr
    assert "chatloom/sampler" in chatloom("plugins", "list").stdout
    assert chatloom("plugins", "remove", "sampler").stdout == "Removed chatloom/sampler.\n"
    assert chatloom("plugins", "list").stdout == ""
