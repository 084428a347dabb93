from contextlib import ExitStack

import pytest

from tests.models.mock import MockProvider
from tests.public.shop import reply, write_shop
from tests.server.serving import Serving

ROOMY = "quotas.address.requests_per_minute = false\n"


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One server for all, without `--dev`. Tests keep apart by their visitors."""
    folder = write_shop(tmp_path_factory.mktemp("shop"), f"{ROOMY}[apps.help.handoff]")
    with MockProvider(reply) as model, Serving(folder, model, folder / "db", dev=False) as serving:
        yield serving
        assert "traceback" not in serving.log.lower()


@pytest.fixture
def serve(tmp_path, database_location):
    """Starts a server on `tmp_path`, on each database. Two of them are replicas."""
    with ExitStack() as stack:
        model = stack.enter_context(MockProvider(reply))
        yield lambda: stack.enter_context(Serving(tmp_path, model, database_location, dev=False))
