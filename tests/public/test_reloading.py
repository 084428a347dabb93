import json
import signal

import pytest
import yaml
from click.testing import CliRunner

from chatloom import App
from chatloom.cli import main
from tests.apps import answer, export, llm, retrieval, write
from tests.public.shop import Visitor
from tests.server.serving import answer_of, eventually, frames


def release(folder, ending, **nodes):
    data = export(
        nodes | {"model": llm("Help.", memory=True), "say": answer(f"{{{{#model.text#}}}} {ending}")}
    )
    return App.load(write(folder, data, "help")).version


def test_a_command_reloads_every_replica_while_a_run_finishes_on_the_old_version(serve, tmp_path):
    (tmp_path / "chatloom.toml").write_text("public = true")
    old = release(tmp_path, "One.")
    servers = serve(), serve()
    under_way = frames(Visitor(servers[0]).request("POST", "runs", stream=True, query="Stall"))
    next(under_way)
    new = release(tmp_path, "Two.")
    assert Visitor(servers[1]).say("Hi")["answer"] == "Hi One."
    reloaded = servers[0].cli("reload")
    assert reloaded.returncode == 0 and reloaded.stdout.count(f"help: {old} -> {new}") == 2
    assert [Visitor(server).say("Hi")["answer"] for server in servers] == ["Hi Two."] * 2
    servers[0].model.release()
    assert answer_of(under_way).endswith(" One.")
    runs = json.loads(servers[0].cli("logs", "--json").stdout)
    assert [run["version"] for run in runs] == [old, old, new, new]


@pytest.mark.parametrize("database_location", ["sqlite"], indirect=True)
def test_a_broken_release_leaves_the_old_one_serving_and_a_signal_loads_its_repair(serve, tmp_path):
    (config := tmp_path / "chatloom.toml").write_text("public = true")
    old, server = release(tmp_path, "One."), serve()
    breakages = {
        "help.yml": lambda: (tmp_path / "help.yml").write_text("kind: app\nworkflow: ["),
        "opaque-id": lambda: release(tmp_path, "Two.", search=retrieval()),
        "not valid TOML": lambda: config.write_text("public = yes"),
    }
    for cause, break_it in breakages.items():
        break_it()
        refused = server.cli("reload")
        assert refused.returncode == 1 and f"still {old}" in refused.stdout and cause in refused.stdout
        assert Visitor(server).say("Hi")["answer"] == "Hi One."
    config.write_text("public = false")
    release(tmp_path, "Three.")
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: Visitor(server).request("GET", "about").status_code == 404)
    assert (
        server.client(server.cli("keys", "create", "help").stdout.strip()).chat("Hi")["answer"] == "Hi Three."
    )


def test_reloading_says_when_no_server_answers():
    ran = CliRunner().invoke(main, ["reload", "--timeout", "1"])
    assert ran.exit_code == 1 and "No server answered" in ran.stderr


def test_a_version_follows_what_answers_and_not_how_it_is_saved(tmp_path):
    data = export({"say": answer("你好")})
    version = App.load(path := write(tmp_path, data)).version
    resaved = "\ufeff# A note\n" + yaml.safe_dump(data, sort_keys=False)
    path.write_bytes(resaved.replace("\n", "\r\n").encode())
    assert App.load(path).version == version
    assert App.load(path, config={"public": True, "apps": {"other": {"budget": 600}}}).version == version
    assert App.load(path, config={"budget": 600}).version != version
    assert App.load(write(tmp_path, export({"say": answer("您好")}))).version != version
