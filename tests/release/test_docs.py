"""The manual and the examples are run, so that they stay true."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from chatloom.cli import COMMANDS, main
from chatloom.config import Config
from chatloom.proxy.settings import ProxySettings
from chatloom.server.settings import ServerSettings
from tests.release.surface import promised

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
    "page", [page for page in PAGES if ".zh-CN" in page.name], ids=lambda page: page.name
)
def test_a_chinese_page_links_to_its_english_one_and_is_in_the_readme(page):
    assert f"[English]({page.name.replace('.zh-CN', '')})" in text_of(page)
    assert page.parent == ROOT or f"(docs/{page.name})" in text_of(ROOT / "README.zh-CN.md")


def test_the_configuration_page_names_every_variable_and_key():
    variables = {line.split()[1] for line in promised(["environment"])}
    paths = {line.split()[1] for line in promised(["config"])} - {"takes"}
    keys = {re.match(r"\w+", path)[0] for path in paths} | {"apps", "proxy"}
    rows = "\n".join(re.findall(r"^\|.*", text_of(ROOT / "docs/configuration.md"), re.M))
    assert {"CHATLOOM_ADMIN_PASSWORD", "server"} <= variables | keys
    assert (variables | keys) - set(re.findall(r"`\[?(\w+)", rows)) == set()


def options_of(name):
    """Of the command and its subcommands."""
    command = main.get_command(click.Context(main), name)
    commands = [command, *getattr(command, "commands", {}).values()]
    params = [param for each in commands for param in each.params if isinstance(param, click.Option)]
    return {flag for param in params for flag in (*param.opts, *param.secondary_opts)} | {"--help"}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_docs_use_only_options_that_a_command_has(name):
    assert f"[`{name}" in text_of(ROOT / "docs/cli.md")
    for page in PAGES:
        for arguments in re.findall(rf"\bchatloom {name} ([^`#\n]*)", text_of(page)):
            assert set(re.findall(r"(?<= )--[a-z-]+", f" {arguments}")) <= options_of(name), page.name


@pytest.mark.parametrize(
    "tests", sorted(ROOT.glob("examples/*/tests.yml")), ids=lambda path: path.parent.name
)
def test_an_example_passes_its_tests(tests):
    done = subprocess.run([sys.executable, "-m", "chatloom", "test", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = page.partition("| Layer | Its job |\n|---|---|\n")[2].partition("\n\n")[0].splitlines()
    listed = [re.findall(r"`(\w+)`", row.split("|")[1]) for row in rows]
    assert listed == [layer.split(" | ") for layer in layers]
