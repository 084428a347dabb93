"""Users take turns, stop them, answer forms, edit and delete on two replicas, while faults strike.

The seed fixes what each user does and which faults come, though not how they interleave.
benchmarks/faults.py runs it for long.
"""

import random
import re
import signal
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

import requests
from sqlalchemy import create_engine, select, text

from chatloom.store import tables
from chatloom.store.database.connection import Database
from tests.apps import answer, assign, export, llm, variable, when, write
from tests.models.mock import MockProvider
from tests.server.serving import Serving, eventually, frames

USERS = 6
_USER_IN_QUERY = re.compile(r"(user\d+)-\d+")
_EXPECTED_REFUSALS = (404, 412, 503)


class Refused(Exception):
    pass


@dataclass
class ClientView:
    """What a user was told of one conversation."""

    user: str
    id: str = ""
    acknowledged: dict = field(default_factory=dict)
    """The status and answer, by query, in order."""
    notes: set = field(default_factory=lambda: {""})
    """The values that the variable `note` may have: the last acknowledged, and any whose fate is unknown."""
    unsure_notes: set = field(default_factory=set)
    deleted: bool | None = False
    """None if a deletion was sent and not answered."""


def write_app(folder):
    form = {"type": "human-input", "form_content": "Go on?", "user_actions": [{"id": "yes", "title": "Yes"}]}
    nodes = {
        "which": when("sys.query", "contains", "form"),
        "ask": form,
        "note": assign("conversation.log", "append", "sys.query"),
        "m": llm("{{#conversation.log#}} {{#conversation.note#}}", memory=True),
        "say": answer("{{#m.text#}}"),
    }
    edges = [("start", "which"), ("which", "ask", "true"), ("which", "note", "false"), ("ask", "note", "yes")]
    variables = [variable("log", "array[string]", []), variable("note", "string", "")]
    write(folder, export(nodes, [*edges, ("note", "m"), ("m", "say")], variables=variables), "app")
    (folder / "chatloom.toml").write_text('budget = "auto"\n')


class FaultRun:
    def __init__(self, folder, database, seed, postgres=None):
        """`postgres` is the database's `OwnPostgres`, if it may be crashed and frozen."""
        self._folder, self._database, self._seed, self._postgres = folder, str(database), seed, postgres
        self._engine = create_engine(Database(database).url, pool_pre_ping=True)
        self._is_over = threading.Event()
        self._views, self._servers = [], []
        self.counts, self.faults, self.violations = Counter(), Counter(), []

    def run(self, faults):
        """`faults` are the names of the methods that strike, in order."""
        write_app(self._folder)
        with MockProvider(self._reply, chunk_size=2) as self._model, ThreadPoolExecutor(USERS) as threads:
            try:
                self._servers += threads.map(lambda _: self._serve(), range(2))
                users = [threads.submit(self._use, f"user{number}") for number in range(USERS)]
                chance = random.Random(self._seed)
                for name in faults:
                    time.sleep(chance.uniform(0.02, 0.2))
                    getattr(self, name)(chance)
                    self.faults[name] += 1
                    self._model.requests.clear()
                self._is_over.set()
                for user in users:
                    user.result()
                eventually(lambda: not self._rows(select(tables.leases)))
                self._audit()
            finally:
                self._is_over.set()
                for server in self._servers:
                    self._retire(server)
                self._engine.dispose()

    def kill(self, chance):
        place = chance.randrange(2)
        self._servers[place].process.kill()
        self._retire(self._servers[place])
        self._servers[place] = self._serve()

    def pause(self, chance, seconds=None):
        process = chance.choice(self._servers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(seconds or chance.uniform(0.02, 0.3))
        process.send_signal(signal.SIGCONT)

    def pause_past_the_lease(self, chance):
        self.pause(chance, 9)

    def disturb_database(self, chance):
        """PostgreSQL drops every connection. SQLite is locked by a stranger."""
        if self._engine.dialect.name == "sqlite":
            with closing(sqlite3.connect(self._database, timeout=60)) as stranger:
                stranger.execute("BEGIN IMMEDIATE")
                time.sleep(chance.uniform(0.02, 0.3))
        else:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            self._rows(text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"))

    def crash_database(self, _chance):
        self._postgres.crash()
        self._postgres.start()

    def freeze_database(self, chance):
        with self._postgres.frozen():
            time.sleep(chance.choice([1, 9]))

    def _serve(self):
        return Serving(self._folder, self._model, self._database)

    def _retire(self, server):
        self.violations += [line for line in server.log.splitlines() if "traceback" in line.lower()]
        server.close()

    def _reply(self, request):
        if len(users := set(_USER_IN_QUERY.findall(request.body.decode()))) != 1:
            self.violations.append(f"a prompt held the words of {users}")
        return f"Yes, {request.json['messages'][-1]['content'][-30:]}. " * 4

    def _use(self, user):
        chance, view = random.Random(f"{self._seed} {user}"), ClientView(user)
        acts = [
            self._turn,
            self._stopped_turn,
            self._two_turns,
            self._form,
            self._edit,
            self._try_as_stranger,
            self._delete,
        ]
        for number in range(10**9):
            if self._is_over.wait(0.1):
                return
            [act] = chance.choices(acts, [8, 2, 2, 2, 3, 1, 1]) if view.id else [self._turn]
            try:
                act(view, f"{user}-{number}", random.Random(chance.random()))
            except (requests.RequestException, Refused):
                self.counts["requests that failed"] += 1
            if view.deleted is not False or chance.random() < 0.15:  # most are left, to be audited
                view = ClientView(user)

    def _send(self, user, chance, method, path, **fields):
        response = chance.choice(self._servers).client("app", user).request(method, path, **fields)
        if response.status_code in _EXPECTED_REFUSALS:
            raise Refused(response.status_code)
        assert response.ok, response.text
        return response

    def _read_stream(self, view, query, response, on_frame=lambda frame: None):
        said = ""
        for frame in frames(response):
            if not view.id and "conversation_id" in frame:
                view.id = frame["conversation_id"]
                self._views.append(view)
            said += frame["answer"] if frame["event"] == "message" else ""
            if frame["event"] == "workflow_finished" and frame["data"]["status"] != "failed":
                view.acknowledged[query] = (frame["data"]["status"], said)
                self.counts[f"turns acknowledged as {frame['data']['status']}"] += 1
            on_frame(frame)

    def _turn(self, view, query, chance, on_frame=lambda frame: None):
        fields = {"query": query, "conversation_id": view.id, "response_mode": "streaming", "stream": True}
        self._read_stream(
            view, query, self._send(view.user, chance, "POST", "/chat-messages", **fields), on_frame
        )

    def _stopped_turn(self, view, query, chance):
        def stop(frame):
            if frame["event"] == "workflow_started":
                self._send(view.user, chance, "POST", f"/chat-messages/{frame['task_id']}/stop")

        self._turn(view, query, chance, stop)

    def _two_turns(self, view, query, chance):
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda mark: self._turn(view, f"{query} {mark}", chance), "ab"))

    def _form(self, view, query, chance):
        """It is submitted twice at once, and must go on once."""
        query, heard = f"{query} form", []
        self._turn(view, query, chance, heard.append)
        for asked in (frame for frame in heard if frame["event"] == "human_input_required"):

            def submit(_, path=f"/form/human_input/{asked['data']['form_token']}"):
                with suppress(requests.RequestException, Refused):
                    return self._send(view.user, chance, "POST", path, action="yes", inputs={}).ok

            with ThreadPoolExecutor() as threads:
                accepted = sum(map(bool, threads.map(submit, range(2))))
            self.counts["forms answered"] += accepted
            if accepted > 1:
                self.violations.append(f"the form of {query} was accepted twice")
            if accepted:
                path = f"/workflow/{asked['workflow_run_id']}/events"
                events = self._send(view.user, chance, "GET", path, stream=True, include_state_snapshot=True)
                self._read_stream(view, query, events)

    def _edit(self, view, value, chance):
        path = f"/conversations/{view.id}/variables"
        [note] = self._send(view.user, chance, "GET", path, variable_name="note").json()["data"]
        view.unsure_notes.add(value)
        self._send(view.user, chance, "PUT", f"{path}/{note['id']}", value=value)
        view.unsure_notes.remove(value)
        view.notes = {value}
        self.counts["edits"] += 1

    def _try_as_stranger(self, view, query, chance):
        for method, path in (
            ("POST", "/chat-messages"),
            ("GET", "/messages"),
            ("DELETE", f"/conversations/{view.id}"),
        ):
            with suppress(Refused):
                self._send("stranger", chance, method, path, conversation_id=view.id, query=query)
                self.violations.append(f"a stranger could {method} {path}")

    def _delete(self, view, query, chance):
        """While a turn of it may be under way."""
        view.deleted = None
        with ThreadPoolExecutor() as threads:
            threads.submit(self._turn, view, query, chance)
            self._send(view.user, chance, "DELETE", f"/conversations/{view.id}")
        view.deleted = True
        self.counts["deletions"] += 1

    def _rows(self, query):
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def _audit(self):
        runs, values = defaultdict(list), defaultdict(dict)
        traced = {run_id for (run_id,) in self._rows(select(tables.traces.c.run_id))}
        for run in self._rows(select(tables.runs)):
            runs[run.conversation_id].append(run)
        for row in self._rows(select(tables.variables)):
            values[row.conversation_id][row.name] = row.value
        lengths = dict(self._rows(select(*tables.conversations.c["id", "turns"])))
        for view in self._views:
            if view.deleted and (view.id in lengths or runs[view.id] or values[view.id]):
                self.violations.append(f"{view.id} was deleted, and is still there")
            elif view.deleted is False:
                found = _violations(view, runs[view.id], values[view.id], lengths.get(view.id), traced)
                self.violations += [f"{view.id}: {violation}" for violation, is_so in found.items() if is_so]
                self.counts["turns audited"] += len(view.acknowledged)


def _violations(view, runs, values, length, traced):
    turns = sorted((run for run in runs if run.turn), key=lambda run: run.turn)
    stored = {run.query: (run.status, run.answer) for run in turns if run.id in traced}
    return {
        "an acknowledged turn is lost or differs": not view.acknowledged.items() <= stored.items(),
        "a turn is stored twice": len({run.query for run in runs}) < len(runs),
        "a run is still running": any(run.status == "running" for run in runs),
        "its turns are misnumbered": length is None or [run.turn for run in turns] != [*range(1, length + 1)],
        "a turn's write is lost": values.get("log", [])
        != [r.query for r in turns if r.status == "succeeded"],
        "an edit is lost": values.get("note", "") not in view.notes | view.unsure_notes,
        "it holds another's words": any(
            set(_USER_IN_QUERY.findall(run.query + run.answer)) != {view.user} for run in runs
        ),
    }
