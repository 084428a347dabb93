"""Clients that others wrote drive a real server. Their pins clash with ours, so they have their own venv."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.server.shop import write_shop

SCRIPTS = Path(__file__).with_name("clients")


@pytest.fixture
def installed():
    if not (folder := os.environ.get("CHATLOOM_TEST_CLIENTS")):
        pytest.skip(
            "needs third-party clients: run .ci/clients.sh FOLDER and set CHATLOOM_TEST_CLIENTS to it"
        )
    return Path(folder)


def run(*command, cwd):
    environment = os.environ | dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr


@pytest.mark.parametrize("script", sorted(path.name for path in SCRIPTS.glob("*.py")))
def test_a_python_client(installed, server, script, tmp_path):
    run(installed / "python/bin/python", SCRIPTS / script, server.url, cwd=tmp_path)


def test_the_node_clients(installed, server):
    source = (SCRIPTS / "node_clients.mjs").read_text()
    run("node", "--input-type=module", "--eval", source, server.url, cwd=installed / "node")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("database_location", ["postgres"], indirect=True)  # it refuses more than SQLite
def test_schemathesis_finds_no_server_error(installed, serve, mock_model, tmp_path):
    """The shop's config sends every URL that is made up here to the mock."""
    server = serve(write_shop(tmp_path, mock_model))
    chat, api = server.client("support", "DEFAULT-USER"), server.client("dataset")
    reply = chat.chat("Aurora kettle?")
    api.post("/datasets", name="base")
    document = api.post("/datasets/base/document/create-by-text", name="a", text="Some text.")
    segments = api.get(f"/datasets/base/documents/{document['document']['id']}/segments")
    # With ids that exist, requests get past "not found". DELETE requests get only made-up ids.
    known = {
        "conversation_id": reply["conversation_id"],
        "message_id": reply["id"],
        "run_id": reply["id"],
        "variable_id": chat.get(f"/conversations/{reply['conversation_id']}/variables")["data"][2]["id"],
        "dataset_id": "base",
        "document_id": document["document"]["id"],
        "segment_id": segments["data"][0]["id"],
    }
    values = ", ".join(f'"path.{name}" = "{value}"' for name, value in known.items())
    (tmp_path / "schemathesis.toml").write_text(f"""
        headers = {{ Authorization = "Bearer support" }}
        [[operations]]
        include-tag = "Knowledge"
        headers = {{ Authorization = "Bearer dataset" }}
        [[operations]]
        include-path-regex = "^/v1/workflows"
        headers = {{ Authorization = "Bearer reader" }}
        [[operations]]
        include-path = "/v1/completion-messages"
        headers = {{ Authorization = "Bearer writer" }}
        [[operations]]
        exclude-method = "DELETE"
        parameters = {{ {values} }}
    """)
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = (
        "--checks",
        checks,
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        10,
        "--seed",
        1,
    )
    schemathesis = installed / "python/bin/schemathesis"
    run(
        schemathesis,
        "run",
        f"{server.url}/openapi.json",
        *options,
        "--suppress-health-check",
        "all",
        cwd=tmp_path,
    )
    metrics = chat.raw("GET", "/../metrics").text
    for route in ("/v1/chat-messages", "/v1/context/compile", "/v1/datasets/{dataset_id}/retrieve"):
        assert f'route="{route}",status="200"' in metrics and f'route="{route}",status="400"' in metrics
    assert 'status="5' not in metrics and "traceback" not in server.log
