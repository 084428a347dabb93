import stat
import sys

import pytest

from chatloom.store.database.connection import Database
from tests.replicas.shop import logged, write_apps
from tests.server.conftest import mock_model, serve
from tests.server.serving import Serving
from tests.store.test_copy import chatloom, rows

__all__ = ["mock_model", "serve"]


def test_a_live_store_is_backed_up_and_goes_on_from_the_backup(serve, tmp_path, mock_model):
    server = serve(write_apps(tmp_path))
    client, data = server.client("log"), bytes(range(256)) * 5000
    talk, file = client.chat("gadget01")["conversation_id"], client.upload("big.txt", data)
    made = server.cli("backup", backup := tmp_path / "backup.db")
    assert made.returncode == 0, made.stderr
    assert sys.platform == "win32" or stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert rows(backup)["runs"] == rows(server.database)["runs"]
    client.chat("too late", talk)

    again = server.cli("backup", backup)
    assert again.returncode == 1 and "already exists" in again.stderr
    with Serving(tmp_path, mock_model, backup) as restored:
        client = restored.client("log")
        client.chat("gadget07", talk)
        assert b"weighs 107 grams" in mock_model.requests[-1].body
        assert logged(client, talk) == ["gadget01", "gadget07"]
        assert client.request("GET", f"/files/{file['id']}/preview").content == data


@pytest.mark.parametrize("database_location", ["postgres"], indirect=True)
def test_a_backup_of_postgresql_is_restored_to_postgresql(serve, tmp_path, postgres_url):
    import psycopg

    server = serve(write_apps(tmp_path))
    server.client("log").chat("gadget01")
    assert server.cli("backup", tmp_path / "backup.db").returncode == 0
    server.close()
    before = rows(postgres_url)
    with psycopg.connect(postgres_url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert chatloom("copy", postgres_url, "--from", tmp_path / "backup.db").exit_code == 0
    assert rows(postgres_url) == before


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(tmp_path, home):
    assert "There is no store at" in chatloom("backup", tmp_path / "a.db").output
    (home / "chatloom.db").write_text("Somebody's notes.\n" * 99)
    assert "not a database" in chatloom("backup", tmp_path / "a.db").output
    assert "cannot be written" in chatloom("backup", tmp_path / "absent" / "a.db").output
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")
async def test_a_new_store_is_its_owners_alone(tmp_path):
    database = Database(tmp_path / "new" / "chatloom.db")
    await database.write(lambda _: None)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    await database.close()
    assert modes == {"new": 0o700} | {f"chatloom.db{ending}": 0o600 for ending in ("", "-wal", "-shm")}
