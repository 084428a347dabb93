import shutil

import pytest

from tests.models.mock import MockProvider
from tests.pages.shop import reply, write_apps
from tests.server.serving import Serving

# Otherwise each new page starts processes for an address bar that nobody sees, and draws on an emulated GPU.
LIGHT = ["--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup"]


@pytest.fixture(scope="package")
def apps(tmp_path_factory):
    return write_apps(tmp_path_factory.mktemp("apps"))


@pytest.fixture(scope="package")
def server(apps, tmp_path_factory):
    """One `--dev` server for all. A test finds its own runs by their ids, or by words of its own."""
    database = tmp_path_factory.mktemp("database") / "chatloom.db"
    with MockProvider(reply) as model, Serving(apps, model, database) as serving:
        yield serving


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop while it lives, so it must not outlive its module."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright: install the dev extra")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs Chromium on the PATH")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=LIGHT)


@pytest.fixture
def open_page(browser, server):
    """Opens a view. The test fails if a script throws, or if the page broke its policy or left its server."""
    faults = []

    def open_(view, url=server.url, **options):
        page = browser.new_page(**{"locale": "en-GB", "viewport": {"width": 1440, "height": 900}} | options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
        page.goto(f"{url}/#/{view}")
        return page

    yield open_
    for context in browser.contexts:
        context.close()
    assert not faults
