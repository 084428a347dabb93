from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest

from tests import conftest
from tests.models.mock import MockProvider
from tests.server.serving import Serving
from tests.server.shop import write_shop

_new_postgres_database = contextmanager(conftest.postgres_url.__wrapped__)


@pytest.fixture
def mock_model():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def serve(mock_model, database_location):
    """Starts a server process of the test's own, on each database. Two such servers are replicas."""
    with ExitStack() as servers:
        yield lambda path, *options, **settings: servers.enter_context(
            Serving(path, mock_model, database_location, *options, **settings)
        )


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def _shop(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with ExitStack() as stack:
        database = (
            folder / "chatloom.db"
            if request.param == "sqlite"
            else stack.enter_context(_new_postgres_database())
        )
        model = stack.enter_context(MockProvider())
        yield stack.enter_context(Serving(write_shop(folder, model), model, database))


@pytest.fixture
def server(_shop):
    """One `--dev` server for each database, with the apps of `shop.py`. Each test uses its own user."""
    _shop.model.replies, _shop.model.requests = [], []
    _shop.model._released.clear()
    yield _shop
    assert "traceback" not in _shop.log


@pytest.fixture
def model(server):
    return server.model


@pytest.fixture
def client(server):
    """Gives a client of an app, as a user that no other test has."""
    user = str(uuid4())
    return lambda app: server.client(app, user)
