"""Retake the pictures of the chat page and the inspector in docs/images.

python -m scripts.screenshots

Needs the dev extra and Chromium. The pictures show the demo app as it ships, with a scripted model.
They use the system's interface font; those in the repository were taken with Inter.
"""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.models.mock import MockProvider
from tests.pages import shop
from tests.pages.driving import converse
from tests.server.serving import Serving

IMAGES = Path(__file__).parents[1] / "docs/images"
DEMO = str(files("chatloom") / "demo" / "en" / "support.yml")
WASHING = "How do I wash it?"
FIRST_TURNS = (shop.A, shop.B, shop.COMPARE, WASHING)
LATER_TURNS = ("What does delivery cost?", "Can I hire the Yak?", "And the Swift?")


def take(browser, name, url, selector, width, height, **options):
    page = browser.new_page(viewport={"width": width, "height": height}, locale="en-GB", **options)
    page.goto(url)
    page.wait_for_selector(selector)
    page.wait_for_function("!document.querySelector('.spinner')")
    page.screenshot(path=IMAGES / f"{name}.png")


def main():
    shop.REPLIES[WASHING] = "With cold water and a sponge. A washing machine strips the coating."
    with (
        tempfile.TemporaryDirectory() as folder,
        MockProvider(shop.reply) as model,
        Serving(DEMO, model, Path(folder, "chatloom.db")) as server,
        sync_playwright() as driver,
    ):
        short, runs = converse(server, "support", *FIRST_TURNS, user="chat-page")
        long, _ = converse(server, "support", *FIRST_TURNS, *LATER_TURNS, user="maria@example.com")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        inspect = f"{server.url}/#/inspect?conversation="
        turn = f"{inspect}{short}&run={runs[-1]}"
        take(browser, "chat", f"{server.url}/#/chat?app=support&conversation={short}", ".chips", 1100, 860)
        take(browser, "inspector", turn, ".graph .node", 1360, 1000, device_scale_factor=1.5)
        take(browser, "what-if", f"{turn}&view=what-if&budget=250", "mark", 1360, 860, color_scheme="dark")
        take(browser, "overview", f"{inspect}{long}", ".ledger", 1360, 920)


if __name__ == "__main__":
    main()
