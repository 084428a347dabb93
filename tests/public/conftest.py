import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.models.mock import MockProvider
from tests.public.shop import reply, write_shop
from tests.public.sites import Proxy, Shop
from tests.server.serving import Serving

ROOMY = "quotas.address.requests_per_minute = false\n"


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One server for all, without `--dev`. Each test uses its own visitors."""
    folder = write_shop(tmp_path_factory.mktemp("shop"), f"{ROOMY}[apps.help.handoff]")
    with MockProvider(reply) as model, Serving(folder, model, folder / "db", dev=False) as serving:
        yield serving
        assert "traceback" not in serving.log.lower()


@pytest.fixture
def serve(tmp_path, database_location):
    """Starts a server on `tmp_path`, on each database. Two such servers are replicas."""
    with ExitStack() as stack:
        model = stack.enter_context(MockProvider(reply))
        yield lambda: stack.enter_context(Serving(tmp_path, model, database_location, dev=False))


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """A shop on another site, and the server behind an HTTPS proxy."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    folder = tmp_path_factory.mktemp("shop")
    with MockProvider(reply) as model, Shop() as shop, Proxy(folder) as proxy:
        write_shop(folder, f'{ROOMY}chat.origins = ["{shop.url}"]\n[handoff]')

        def start():
            server = Serving(
                folder, model, folder / "db", dev=False, env={"CHATLOOM_ADMIN_PASSWORD": "sesame"}
            )
            web.server, proxy.upstream, shop.chat = server, server.url, proxy.url

        web = SimpleNamespace(model=model, shop=shop, proxy=proxy, start=start)
        start()
        try:
            yield web
        finally:
            web.server.close()
