from contextlib import ExitStack

import pytest

from tests.models.mock import MockProvider
from tests.proxy.shop import Proxying
from tests.server.conftest import mock_model

__all__ = ["mock_model"]


@pytest.fixture
def start(mock_model, home):
    """Starts a proxy of the test's own. Two of them are replicas."""
    with ExitStack() as started:
        yield lambda *options, database=home / "chatloom.db", **settings: started.enter_context(
            Proxying(mock_model, database, *options, **settings)
        )


@pytest.fixture(scope="session")
def _shared_proxy(tmp_path_factory):
    database = tmp_path_factory.mktemp("proxy") / "chatloom.db"
    environment = {"CHATLOOM_ADMIN_PASSWORD": "open sesame"}
    with MockProvider() as model, Proxying(model, database, env=environment) as proxy:
        yield proxy


@pytest.fixture
def proxy(_shared_proxy):
    """One proxy for all tests, each of which has its own user."""
    _shared_proxy.model.replies, _shared_proxy.model.requests = [], []
    _shared_proxy.model._released.clear()
    _shared_proxy.model.abandoned.clear()
    yield _shared_proxy
    assert "traceback" not in _shared_proxy.log
