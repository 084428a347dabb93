"""`serve --workers N` is one server to its clients and its operator."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
import requests

from tests.models.mock import Stall
from tests.processes import CHATLOOM, environment
from tests.replicas.shop import logged, messages, write_apps
from tests.server.serving import eventually, refusal, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to find the workers")


def workers_of(server):
    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def has_ended(pid):
    with suppress(FileNotFoundError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def on(server, worker, act):
    """Has one worker take a request, by pausing the other until it is answered."""
    [other] = set(workers_of(server)) - {worker}
    while True:
        os.kill(other, signal.SIGSTOP)
        if server.database.startswith("postgres") or not holds_write_lock(server.database):
            break
        os.kill(other, signal.SIGCONT)
    try:
        with patch("requests.Session", return_value=session_with_a_live_worker(server)):
            return act()
    finally:
        os.kill(other, signal.SIGCONT)


def session_with_a_live_worker(server):
    """Each new connection goes to one worker, whether or not it is paused."""
    while True:
        session = requests.Session()
        session.trust_env = False
        with suppress(requests.Timeout):
            session.get(f"{server.url}/healthz", timeout=1)
            return session


def holds_write_lock(path):
    with suppress(sqlite3.OperationalError):
        connection = sqlite3.connect(path, timeout=0.5)
        try:
            connection.execute("BEGIN IMMEDIATE")
        finally:
            connection.close()
        return False
    return True


def metric(server, name):
    text = requests.get(f"{server.url}/metrics", timeout=60).text
    return [float(value) for value in re.findall(rf"^{re.escape(name)}\S* (\S+)$", text, re.MULTILINE)]


def test_workers_share_limits_stops_and_metrics(serve, tmp_path, mock_model):
    server = serve(write_apps(tmp_path, "[server]\nmax_runs = 2\n"), "--workers", 2)
    first, second = workers_of(server)
    client = server.client("log")
    talk = on(server, first, lambda: client.chat("one"))["conversation_id"]
    on(server, second, lambda: client.chat("two", talk))
    assert logged(client, talk) == ["one", "two"]

    def begin():
        stream = client.stream(query="slow")
        return stream, until(stream, "message")["task_id"]

    mock_model.replies = [Stall("Half")]
    slow = [on(server, worker, begin) for worker in (first, second)]
    assert refusal(client.request("POST", "/chat-messages", query="more")) == (429, "too_many_requests")
    assert metric(server, "chatloom_runs_active") == [2]
    assert len(metric(server, "process_resident_memory_bytes")) == 2
    on(server, second, lambda: client.post(f"/chat-messages/{slow[0][1]}/stop"))
    assert until(slow[0][0], "workflow_finished")["data"]["status"] == "stopped"

    os.kill(second, signal.SIGKILL)
    eventually(lambda: len(set(workers_of(server)) - {second}) == 2)
    assert metric(server, "chatloom_runs_active") == [0]
    assert sum(metric(server, "chatloom_runs_total")) == 3  # the dead worker's turn still counts


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_a_burst_of_connections_is_spread_and_the_port_is_not_shared(serve, tmp_path):
    server = serve(write_apps(tmp_path), "--workers", 2)
    port, (first, second) = server.url.rpartition(":")[2], workers_of(server)

    def descriptors(pid):
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))

    before = {pid: descriptors(pid) for pid in (first, second)}
    with ExitStack() as connections:
        os.kill(second, signal.SIGSTOP)  # as if it woke late
        for _ in range(100):
            connections.enter_context(socket.create_connection(("127.0.0.1", int(port))))
        eventually(lambda: descriptors(first) > before[first] + 20)
        os.kill(second, signal.SIGCONT)
        eventually(lambda: descriptors(second) > before[second] + 20, 10)

    command = [*CHATLOOM, "serve", tmp_path, "--port", port, "--workers", "2"]
    ended = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1 and "Cannot listen" in ended.stderr


def test_a_signal_to_every_process_lets_runs_finish_and_a_second_stops_them(serve, tmp_path, mock_model):
    server = serve(write_apps(tmp_path, "[server]\nshutdown_seconds = 600\n"), "--workers", 2)
    client, workers = server.client("log"), workers_of(server)
    mock_model.replies = [Stall("Half")]
    stream = client.stream(query="slow")
    talk = until(stream, "message")["conversation_id"]
    for pid in (*workers, server.process.pid):
        os.kill(pid, signal.SIGTERM)
    eventually(lambda: any(map(has_ended, workers)))
    assert not mock_model.abandoned.is_set()
    server.process.terminate()
    assert until(stream, "workflow_finished")["data"]["status"] == "stopped"
    assert server.process.wait(60) == 0 and all(map(has_ended, workers))
    assert "traceback" not in server.log.lower()
    assert messages(serve(tmp_path).client("log"), talk) == [("slow", "Half", "normal")]


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_workers_do_not_outlive_a_supervisor_that_is_killed(serve, tmp_path):
    server = serve(write_apps(tmp_path), "--workers", 2, env={"TMPDIR": str(tmp_path)})
    workers = workers_of(server)
    server.process.kill()
    eventually(lambda: all(map(has_ended, workers)))


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_a_reload_waits_for_a_worker_that_is_starting(serve, tmp_path):
    server = serve(write_apps(tmp_path), "--workers", 2, dev=False)
    survivor, killed = workers_of(server)
    os.kill(killed, signal.SIGKILL)
    [starting] = eventually(lambda: set(workers_of(server)) - {survivor, killed})
    os.kill(starting, signal.SIGSTOP)
    server.process.send_signal(signal.SIGHUP)
    os.kill(starting, signal.SIGCONT)
    eventually(lambda: server.log.count("Reloaded") == 2)
    assert set(workers_of(server)) == {survivor, starting}


def test_what_keeps_a_worker_from_starting_is_said_once(tmp_path):
    command = [*CHATLOOM, "serve", tmp_path, "--port", "0", "--workers", "3"]
    ended = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert ended.stderr.count("holds no .yml or .yaml export") == 1
