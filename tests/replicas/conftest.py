import pytest
from sqlalchemy import create_engine, text

from chatloom.store.database.connection import Database
from tests.server.conftest import mock_model, serve

__all__ = ["mock_model", "serve"]


@pytest.fixture
def sql(database_location):
    engine = create_engine(Database(database_location).url)

    def run(statement):
        with engine.begin() as connection:
            result = connection.execute(text(statement))
            return result.scalars().all() if result.returns_rows else None

    yield run
    engine.dispose()
