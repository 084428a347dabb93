import pytest

from chatloom.store.database.connection import Database


@pytest.fixture
async def database(database_location):
    opened = Database(database_location)
    yield opened
    await opened.close()
