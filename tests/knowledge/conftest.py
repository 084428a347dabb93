import pytest

from chatloom.knowledge.library import Library
from chatloom.store.database.connection import Database
from tests.knowledge.models import ScriptedModels


@pytest.fixture
def models():
    return ScriptedModels()


@pytest.fixture
async def open_library(models):
    """Each call is another replica."""
    opened = []

    def open_one(location):
        database = Database(location)
        opened.append((Library(database, models.embedder), database))
        return opened[-1][0]

    yield open_one
    for library, database in opened:
        await library.close()
        await database.close()


@pytest.fixture
def library(database_location, open_library):
    return open_library(database_location)


@pytest.fixture
def memory_library(open_library):
    return open_library(None)


@pytest.fixture
def write(tmp_path):
    """Writes files under the test's folder, and returns that folder."""

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        return tmp_path

    return write_files
