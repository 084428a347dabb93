"""The manual and the examples are run, so that they stay true."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from chatloom.config import Config
from chatloom.proxy.settings import ProxySettings
from chatloom.server.settings import ServerSettings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S))
    ]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_config_in_the_docs_is_valid(block):
    config = Config.load(tomllib.loads(block), beside=ROOT)
    for name in ("any", *config.app_names):
        assert config.for_app(name)
    assert config.server(ServerSettings) and config.section("proxy", ProxySettings)


@pytest.mark.parametrize("block", blocks("python"))
def test_python_in_the_docs_runs(block):
    done = subprocess.run([sys.executable, "-c", block], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.S)
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose)
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


@pytest.mark.parametrize(
    "tests", sorted(ROOT.glob("examples/*/tests.yml")), ids=lambda path: path.parent.name
)
def test_an_example_passes_its_tests(tests):
    done = subprocess.run([sys.executable, "-m", "chatloom", "test", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
