"""Each fault gives a clear error, and the next turn works."""

import sqlite3
import sys
import time
from pathlib import Path

import pytest

from tests.models.mock import BreakOff, Refusal, Stall
from tests.replicas.own_postgres import own_postgres
from tests.replicas.shop import logged, messages, write_apps
from tests.server.serving import Serving, answer_of, eventually, refusal, until

IMPATIENT = "[providers.openai]\nstall_timeout = 3\nretries = 1\n"


def test_a_model_or_a_code_process_fails(serve, tmp_path, mock_model):
    server = serve(write_apps(tmp_path, IMPATIENT))
    client = server.client("log")
    talk = client.chat("first")["conversation_id"]
    for replies, said, reason in [
        ([Stall("Half")], "Half", "stall_timeout"),
        ([Refusal(429), Refusal(429)], "", "429"),
        ([BreakOff("Half")], "Half", "broke off"),
        ([BreakOff("Half", cleanly=True)], "Half", "broke off"),
    ]:
        mock_model.replies = [*replies, "Fine."]
        frames = list(client.stream(query="fails", conversation_id=talk))
        assert (frames[-1]["event"], answer_of(frames)) == ("error", said)
        assert reason in frames[-1]["message"]
        assert client.chat("next", talk)["answer"] == "Fine."
        assert messages(client, talk)[-2:] == [("fails", said, "error"), ("next", "Fine.", "normal")]
    assert logged(client, talk) == ["first", *["next"] * 4]

    if sys.platform == "linux":  # elsewhere code runs only with `allow_unisolated`
        client = server.client("code")
        talk = client.chat("first")["conversation_id"]
        died = client.request("POST", "/chat-messages", query="die", conversation_id=talk)
        assert "process ended without a result" in died.json()["message"]
        assert client.chat("next", talk)["answer"] == "next"
    assert "Traceback" not in server.log


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to limit another process's files")
def test_the_disk_is_full(tmp_path, home, mock_model):
    import resource

    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Serving(write_apps(tmp_path), mock_model, home / "chatloom.db") as server:
        client = server.client("log")
        talk = client.chat("first")["conversation_id"]
        mock_model.replies = [Stall("Half"), "Fine."]
        stream = client.stream(query="under way", conversation_id=talk)
        until(stream, "message")
        reader = sqlite3.connect(server.database, isolation_level=None)  # so that the log is not emptied
        reader.executescript("BEGIN; SELECT count(*) FROM runs")
        limit_files(Path(f"{server.database}-wal").stat().st_size)
        mock_model.release()
        frames = list(stream)
        assert "message_end" not in [frame["event"] for frame in frames]
        assert "disk" in frames[-1]["message"]
        refused = client.request("POST", "/chat-messages", query="refused")
        assert refusal(refused) == (503, "service_unavailable")
        assert "Check that its disk is not full" in refused.json()["message"]
        assert messages(client, talk)[0] == ("first", "Hello.", "normal")

        limit_files(resource.RLIM_INFINITY)
        reader.close()
        assert client.chat("next", talk)["answer"] == "Fine."
        assert logged(client, talk) == ["first", "next"]
        assert client.get(f"/workflows/run/{frames[-1]['message_id']}")["status"] == "failed"
        assert "Traceback" not in server.log


def test_the_database_restarts(tmp_path, mock_model):
    with own_postgres() as postgres, Serving(write_apps(tmp_path), mock_model, postgres.url) as server:
        client = server.client("log")
        talk = client.chat("first")["conversation_id"]
        mock_model.replies = [Stall("Outlives it."), "Fine."]
        stream = client.stream(query="under way", conversation_id=talk)
        until(stream, "message")

        postgres.crash()
        refused = client.request("POST", "/chat-messages", query="refused")
        assert refusal(refused) == (503, "service_unavailable")
        assert "Check that it is running" in refused.json()["message"]
        postgres.start()

        mock_model.release()
        assert until(stream, "workflow_finished")["data"]["status"] == "succeeded"
        assert client.chat("next", talk)["answer"] == "Fine."
        assert logged(client, talk) == ["first", "under way", "next"]
        assert "Traceback" not in server.log


def test_an_answer_that_ends_while_the_database_is_down_is_stored_when_it_is_back(tmp_path, mock_model):
    with own_postgres() as postgres, Serving(write_apps(tmp_path), mock_model, postgres.url) as server:
        client, mock_model.replies = server.client("log"), [Stall("Whole.")]
        stream = client.stream(query="under way")
        talk = until(stream, "message")["conversation_id"]
        postgres.crash()
        mock_model.release()
        while until(stream, "node_finished")["data"]["node_id"] != "say":
            pass
        time.sleep(1)  # for its first attempts to fail
        postgres.start()
        assert until(stream, "workflow_finished")["data"]["status"] == "succeeded"
        assert messages(client, talk) == [("under way", "Whole.", "normal")]
        assert logged(client, talk) == ["under way"]


def test_a_frozen_database_gives_503_and_does_not_keep_the_server_from_ending(tmp_path, mock_model):
    apps = write_apps(tmp_path, "[server]\nshutdown_seconds = 600\n")
    with own_postgres() as postgres, Serving(apps, mock_model, postgres.url) as server:
        client = server.client("log")
        talk = client.chat("first")["conversation_id"]
        with postgres.frozen():
            assert refusal(client.request("POST", "/chat-messages", query="no")) == (
                503,
                "service_unavailable",
            )
        eventually(lambda: client.request("GET", "/conversations").ok)
        mock_model.replies = [Stall("Half")]
        stream = client.stream(query="under way", conversation_id=talk)
        until(stream, "message")
        with postgres.frozen():
            server.process.terminate()
            time.sleep(0.5)  # or the two signals would be taken as one
            server.process.terminate()
            assert server.process.wait(60) == 0
        assert "message_end" not in [frame["event"] for frame in stream]
